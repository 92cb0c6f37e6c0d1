// Attention: a block for each row and KV head, and more as the context grows. How a row's pages are split
// depends on its own position alone.
#pragma once

#include "microgpt_cuda/backends/grid/pages.cuh"

namespace microgpt::detail::grid {

/// The blocks that share a row's pages.
__device__ inline int splits_of(const AttentionShape& shape, int pages) {
  // Merging several blocks' parts takes another hand-over, which costs as much as a second turn of the teams.
  return pages <= 2 * shape.teams ? 1 : min(shape.by_span.quotient(pages - 1) + 1, shape.most_splits);
}

/// For the workers. The tasks are dealt from the last block down, since the last blocks are the likeliest to
/// have had no rows of the product before, and so to have started early.
template <class T>
class Attention {
 public:
  __device__ Attention(Context<T>& context, const Stage<T>& stage)
      : context_(context), shape_(context.plan.attention), stage_(stage) {}

  /// Calls `visit(row, bundle, split)` for each of this block's tasks. Lane r counts those of row r.
  template <class Visit>
  __device__ void for_each_task(Visit visit) const {
    const bool has_row = context_.lane < context_.rows;
    const int splits = has_row ? splits_of(shape_, pages_of(context_.feed(context_.lane))) : 0;
    const int all = agreed(warp::sum(splits)) * shape_.bundles();
#pragma unroll 1
    for (int index = blocks() - 1 - this_block(); index < all; index += blocks()) {
      const int number = shape_.by_bundles.quotient(index);  // among all the rows' splits
      const int end = warp::running_sum(splits);
      const int row = agreed(warp::sum(end <= number ? 1 : 0));
      const int count = agreed(__shfl_sync(warp::all_lanes, splits, row));
      // Some splits have more to do than others. Turning them by the row spreads those over the blocks.
      const int split = count == 1 ? 0 : (__shfl_sync(warp::all_lanes, end, row) - 1 - number + row) % count;
      visit(row, index - number * shape_.bundles(), Share{split, count});
    }
  }

  __device__ AttentionTask task(int row, int bundle, Share split) const {
    const int kv_head = shape_.by_tasks_per_kv.quotient(bundle);
    const int first = (bundle - kv_head * shape_.tasks_per_kv) * shape_.queries;
    return {row,
            context_.feed(row),
            bundle,
            kv_head,
            kv_head * shape_.group + first,
            min(shape_.queries, shape_.group - first),
            split};
  }

  /// Each team makes a part of every piece, and then a warp merges the parts of a piece.
  template <int Size>
  __device__ void attend(const AttentionTask& task) const {
    const HeadSize<Size> head{shape_};
    const int pages = pages_of(task.feed);
    const int own_pages = task.split.count == 1 ? pages : pieces(pages - task.split.index, task.split.count);
    const int busy_teams = computed_now(min(own_pages, head.teams()));
    const PageWalk<T, Size> walk(context_, stage_, task);
    float* const made = parts();
    walk(made);
    const RowMail<T> mail = stage_.from;
    meet();
#pragma unroll 1
    for (int piece = context_.warp; piece < task.queries * head.slices(); piece += worker_warps) {
      const auto merged = Slice::template merge<worker_warps / HeadSize<Size>::most_slices>(
          made + piece * head.teams() * part_size, busy_teams);
      task.split.count == 1 ? post<Size>(task, piece, merged, mail) : post_part(task, piece, merged);
    }
    if (task.first_head == task.kv_head * shape_.group) walk.append();
    meet();
  }

  /// The splits of a row share out its pieces.
  __device__ void merge_splits(const AttentionTask& task) const {
    const int all = task.queries << shape_.log2_slices;
    const int each = pieces(all, task.split.count);
    const int first = task.split.index * each;
    const int count = min(each, all - first);
    if (task.split.count == 1 || count <= 0) return;
    const int start = mailed_parts(task, first);
    const int size = mailed_parts(task, first + count) - start;
    constexpr int run = Mailbox<float>::run;
    constexpr int depth = 3;
#pragma unroll 1
    for (int done = context_.warp * warp::size * run; done < size; done += depth * worker_threads * run) {
      const auto place = [&](int i) { return done + (i * worker_threads + warp::lane()) * run; };
      Mailbox<float>::Run runs[depth];
      context_.plan.mail.parts.gather(
          runs, start + place(0), worker_threads * run, [&](int i) { return place(i) < size; },
          context_.round, context_.watch);
#pragma unroll
      for (int i = 0; i < depth; ++i) {
        if (place(i) < size) *reinterpret_cast<Mailbox<float>::Run*>(parts() + place(i)) = runs[i];
      }
    }
    meet();
#pragma unroll 1
    for (int piece = context_.warp; piece < count; piece += worker_warps) {
      const auto merged =
          Slice::template merge<8>(parts() + piece * task.split.count * part_size, task.split.count);
      post<0>(task, first + piece, merged, stage_.from);
    }
    meet();
  }

 private:
  using Slice = PageAttention<T>;
  static constexpr int part_size = Slice::part_size;

  __device__ int pages_of(const Feed& feed) const {
    return Span::of(feed.position, stage_.attention.window).pages();
  }

  __device__ float* parts() const { return shared_at<float>(context_.job.layout.parts); }

  /// Where a piece's parts start in their mailbox.
  __device__ int mailed_parts(const AttentionTask& task, int piece) const {
    const int bundle = task.row * shape_.bundles() + task.bundle;
    return (bundle * shape_.pieces_per_task() * shape_.most_splits + piece * task.split.count) * part_size;
  }

  /// For a warp: posts a piece of the result.
  template <int Size>
  __device__ void post(const AttentionTask& task, int piece, const typename Slice::Merged& merged,
                       const RowMail<T>& mail) const {
    const HeadSize<Size> head{shape_};
    const int first = (task.first_head + (piece >> head.log2_slices())) * head.size();
    const float scale = fast_reciprocal(merged.total);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int element = (piece & (head.slices() - 1)) * Slice::slice + Slice::Merged::element(i);
      const float sum = i == 0 ? merged.sums.x : merged.sums.y;
      if (head.has(element)) mail.post(task.row, first + element, sum * scale, context_.round);
    }
  }

  /// For a warp: posts a split's part of a piece.
  __device__ void post_part(const AttentionTask& task, int piece,
                            const typename Slice::Merged& merged) const {
    const Mailbox<float>& mail = context_.plan.mail.parts;
    const int mine = mailed_parts(task, piece) + task.split.index * part_size;
    mail.post(mine + 2 + 2 * warp::lane(), merged.sums.x, context_.round);
    mail.post(mine + 3 + 2 * warp::lane(), merged.sums.y, context_.round);
    if (warp::lane() < 2)
      mail.post(mine + warp::lane(), warp::lane() == 0 ? merged.highest : merged.total, context_.round);
  }

  Context<T>& context_;
  const AttentionShape& shape_;
  const Stage<T>& stage_;
};

// These two are not inlined, so that their registers do not crowd the products'.

template <class T, int Size>
__device__ __noinline__ void attend(unsigned round, int row, int bundle, Share split) {
  auto context = Context<T>::from_header(round, 0);
  const Attention<T> attention(context, context.header().stages[attention_output]);
  attention.template attend<Size>(
      attention.task(agreed(row), agreed(bundle), {agreed(split.index), agreed(split.count)}));
  context.note_failure();
}

template <class T>
__device__ __noinline__ void merge_splits(unsigned round, int row, int bundle, Share split) {
  auto context = Context<T>::from_header(round, 0);
  const Attention<T> attention(context, context.header().stages[attention_output]);
  attention.merge_splits(
      attention.task(agreed(row), agreed(bundle), {agreed(split.index), agreed(split.count)}));
  context.note_failure();
}

/// For the workers: does this block's tasks, if it has any, and posts their results.
template <class T>
__device__ void attention(Context<T>& context) {
  const Attention<T> tasks(context, context.header().stages[attention_output]);
  bool any_split = false;
  tasks.for_each_task([&](int row, int bundle, Share split) {
    any_split = any_split || split.count > 1;
    // Floats are bound by their arithmetic, and so are not worth the code.
    if constexpr (sizeof(T) == 2) {
      const int size = context.plan.attention.head_size;
      if (size == 64) return attend<T, 64>(context.round, row, bundle, split);
      if (size == 128) return attend<T, 128>(context.round, row, bundle, split);
      if (size == 256) return attend<T, 256>(context.round, row, bundle, split);
    }
    attend<T, 0>(context.round, row, bundle, split);
  });
  if (!any_split) return;
  // Only now, so that no block waits for another while it still owes a part.
  tasks.for_each_task(
      [&](int row, int bundle, Share split) { merge_splits<T>(context.round, row, bundle, split); });
}

}  // namespace microgpt::detail::grid
