// Attention, between the product that makes the queries, keys and values and the one that takes its results.
#pragma once

#include "microgpt_cuda/backends/grid/pages.cuh"

namespace microgpt::detail::grid {

/// For the workers.
template <class T>
class Attention {
 public:
  __device__ explicit Attention(Context<T>& context)
      : context_(context),
        shape_(context.plan.attention),
        stage_(context.header().stages[attention_output]) {}

  /// Each team makes a part of every piece, and then a warp merges the parts of a piece.
  template <int Size>
  __device__ void attend(const AttentionTask& task) const {
    const HeadSize<Size> head{shape_};
    const int pages = Span::of(task.feed.position, stage_.attention.window).pages();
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

  /// The splits of a task share out its pieces.
  __device__ void merge_splits(const AttentionTask& task) const {
    const int all = task.queries << shape_.log2_slices;
    const int each = pieces(all, task.split.count);
    const int first = task.split.index * each;
    const int count = min(each, all - first);
    if (task.split.count == 1 || count <= 0) return;
    const int start = mailed_parts(task, first);
    context_.plan.mail.parts.template collect_in_warps<3>(
        start, mailed_parts(task, first + count), context_.round, {context_.warp, worker_warps},
        context_.watch, [&](int place, Mailbox<float>::Run run) {
          *reinterpret_cast<decltype(run)*>(parts() + (place - start)) = run;
        });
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

  __device__ float* parts() const { return shared_at<float>(context_.job.layout.parts); }

  /// Where a piece's parts start in their mailbox.
  __device__ int mailed_parts(const AttentionTask& task, int piece) const {
    const int first = task.bundle * context_.job.layout.rows + task.row + 1 - task.rows;
    return (first * shape_.pieces_per_row() * shape_.most_splits + piece * task.split.count) * part_size;
  }

  /// For a warp: posts a piece of the result.
  template <int Size>
  __device__ void post(const AttentionTask& task, int piece, const typename Slice::Merged& merged,
                       const RowMail<T>& mail) const {
    const HeadSize<Size> head{shape_};
    const auto query = task.query(shape_, piece >> head.log2_slices());
    const float scale = fast_reciprocal(merged.total);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int element = (piece & (head.slices() - 1)) * Slice::slice + Slice::Merged::element(i);
      const float sum = i == 0 ? merged.sums.x : merged.sums.y;
      if (head.has(element))
        mail.post(task.row - query.rows_back, query.head * head.size() + element, sum * scale,
                  context_.round);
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
__device__ __noinline__ void attend(unsigned round, int rows, int task) {
  auto context = Context<T>::from_header(round, rows);
  Attention<T>(context).template attend<Size>(Dealer<T>(context).deal(agreed(task)));
  context.note_failure();
}

template <class T>
__device__ __noinline__ void merge_splits(unsigned round, int rows, int task) {
  auto context = Context<T>::from_header(round, rows);
  Attention<T>(context).merge_splits(Dealer<T>(context).deal(agreed(task)));
  context.note_failure();
}

template <class T>
__device__ void attend_by_size(const Context<T>& context, int task) {
  // Floats are bound by their arithmetic, and so are not worth the code.
  if constexpr (sizeof(T) == 2) {
    const int size = context.plan.attention.head_size;
    if (size == 64) return attend<T, 64>(context.round, context.rows, task);
    if (size == 128) return attend<T, 128>(context.round, context.rows, task);
    if (size == 256) return attend<T, 256>(context.round, context.rows, task);
  }
  attend<T, 0>(context.round, context.rows, task);
}

/// For the workers: does this block's tasks, if it has any, and posts their results.
template <class T>
__device__ void attention(const Context<T>& context) {
  const Dealer<T> dealer(context);
  const int first = dealer.first_task();
  const int first_merge = agreed(dealer.has_splits() ? first : -1);
#pragma unroll 1
  for (int task = first; task >= 0; task -= blocks()) attend_by_size(context, task);
  // Only now, so that no block waits for another while it still owes a part.
#pragma unroll 1
  for (int task = first_merge; task >= 0; task -= blocks())
    merge_splits<T>(context.round, context.rows, task);
}

}  // namespace microgpt::detail::grid
