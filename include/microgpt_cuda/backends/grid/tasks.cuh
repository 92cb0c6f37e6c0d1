// How a step's attention is dealt to the blocks: one for each row and KV head, and more as the context grows.
// How a row's pages are split depends on its own position alone.
#pragma once

#include "microgpt_cuda/backends/grid/block.cuh"

namespace microgpt::detail::grid {

/// The positions that a row sees.
struct Span {
  int first, last;

  __device__ static Span of(int position, int window) { return {max(position + 1 - window, 0), position}; }
  __device__ int first_page() const { return first / unsigned{page_size}; }
  __device__ int last_page() const { return last / unsigned{page_size}; }
  __device__ int pages() const { return last_page() - first_page() + 1; }

  /// A bit for each of a page's positions that is among them.
  __device__ unsigned in_page(int page) const {
    const auto below = [&](int end) { return (1U << min(max(end - page * page_size, 0), page_size)) - 1; };
    return below(last + 1) & ~below(first);
  }

  /// How many of the positions before the last see the same pages.
  __device__ int alike_before() const {
    return min(last % unsigned{page_size}, first < page_size ? page_size : first % unsigned{page_size});
  }
};

/// Some queries that share a KV head, over every `split.count`th of their pages. They count through the heads
/// of `row`, and then of each row before it.
struct AttentionTask {
  int row;
  int rows;    ///< that one, and any of its stream's just before it that share the reading of the pages
  Feed feed;   ///< of `row`
  int bundle;  ///< the number of the queries among a row's sets of them
  int kv_head;
  int first_head;
  int queries;
  Share split;

  struct Query {
    int rows_back;
    int head;
  };

  __device__ Query query(const AttentionShape& shape, int index) const {
    const int back = shape.by_queries.quotient(index);
    return {back, first_head + index - back * shape.queries};
  }

  /// The positions from here on are made in this step, and so are not in the KV cache yet.
  __device__ int first_fresh() const { return feed.position - feed.earlier; }
};

/// For a warp, in which lane r has the tasks that end with row r.
template <class T>
class Dealer {
 public:
  __device__ explicit Dealer(const Context<T>& context) : shape_(context.plan.attention) {
    const LayerAttention<T>& layer = context.header().stages[attention_output].attention;
    place_ = layer.last_block - this_block() + (this_block() > layer.last_block ? blocks() : 0);
    const Feed feed = context.feed(min(context.lane, context.rows - 1));
    const Span span = Span::of(feed.position, layer.window);
    splits_ = context.lane < context.rows ? splits_of(span.pages()) : 0;
    count_tasks();
    // Rather than take turns, rows share the reading of their pages.
    if (tasks_ > blocks() && context.job.layout.joined_rows > 1) {
      const int before = min(feed.earlier, span.alike_before()) % context.job.layout.joined_rows;
      const int before_next = __shfl_sync(warp::all_lanes, before, context.lane + 1);
      rows_ = before + 1;
      splits_ = context.lane + 1 < context.rows && before_next > 0 ? 0 : splits_;
      count_tasks();
    }
  }

  /// The tasks are numbered down to 0. This block has this one, unless it is negative, and every `blocks()`th
  /// after it.
  __device__ int first_task() const { return agreed(tasks_ - 1 - place_); }
  __device__ bool has_splits() const { return __any_sync(warp::all_lanes, splits_ > 1) != 0; }

  __device__ AttentionTask deal(int task) const {
    const int index = tasks_ - 1 - task;
    const int number = shape_.by_bundles.quotient(index);  // among all the rows' splits
    const int end = warp::running_sum(splits_);
    const int row = agreed(warp::sum(end <= number ? 1 : 0));
    const auto of_row = [&](int value) { return agreed(__shfl_sync(warp::all_lanes, value, row)); };
    const int count = of_row(splits_);
    // Some splits have more to do than others. Turning them by the row spreads those over the blocks.
    const Share split{count == 1 ? 0 : (of_row(end) - 1 - number + row) % count, count};
    const int rows = of_row(rows_);
    const int bundle = index - number * shape_.bundles();
    const int kv_head = shape_.by_tasks_per_kv.quotient(bundle);
    const int first = (bundle - kv_head * shape_.tasks_per_kv) * shape_.queries;
    const int queries = rows * min(shape_.queries, shape_.group - first);
    return {row,     rows, Context<T>::feed(row), bundle, kv_head, kv_head * shape_.group + first,
            queries, split};
  }

 private:
  __device__ int splits_of(int pages) const {
    // Merging several blocks' parts takes another hand-over, which costs as much as a second turn of the
    // teams.
    return pages <= 2 * shape_.teams ? 1 : min(shape_.by_span.quotient(pages - 1) + 1, shape_.most_splits);
  }

  __device__ void count_tasks() { tasks_ = agreed(warp::sum(splits_)) * shape_.bundles(); }

  const AttentionShape& shape_;
  int place_;  // this block's, in the order of the dealing
  int splits_;
  int rows_ = 1;
  int tasks_;  // of the whole step
};

}  // namespace microgpt::detail::grid
