// One attention task's walk through its pages. The cached keys and values are on their way to registers while
// the block waits for the step's own, which then fill the gaps. So a position counts in the same way whether
// it was cached or came with the same step.
#pragma once

#include "microgpt_cuda/backends/grid/heads.cuh"
#include "microgpt_cuda/core/memory_intrinsics.hpp"

namespace microgpt::detail::grid {

/// For the workers. A team of them takes a page, and each warp of the team a slice of the head.
template <class T, int Size>
class PageWalk {
  using Slice = PageAttention<T>;
  using Page = typename Slice::Page;
  using Place = typename Slice::Place;
  using Scores = typename Slice::Scores;
  using Eight = typename Slice::Eight;
  static_assert(Slice::positions == page_size && Slice::slice == HeadSize<Size>::slice);

 public:
  __device__ PageWalk(Context<T>& context, const Stage<T>& stage, const AttentionTask& task)
      : context_(context),
        shape_(context.plan.attention),
        head_{shape_},
        layer_(stage.attention),
        task_(task),
        fresh_(context, task),
        span_{Span::of(task.feed.position + 1 - task.rows, layer_.window).first, task.feed.position},
        table_(context.job.streams[task.feed.stream].pages),
        keys_(context.job.cache + 2 * stage.layer * context.job.cache_stride),
        to_values_(context.job.cache_stride),
        has_last_page_(has_page_of(span_.last)) {}

  /// Writes `parts`, which are [queries, slices, teams] in shared memory. A barrier must follow.
  __device__ void operator()(float* parts) const {
    const int step = task_.split.count * head_.teams();
    int number = span_.first_page() + task_.split.index + task_.split.count * team();
    const int first_place = place_of(number);
    int next_place = place_of(number + step);
    Page page = load(number, first_place, /*streamed=*/false);
    Gaps gaps = gaps_in(number);
    const float scale = computed_now(layer_.score_scale * log2_e);
    if (exists(number + step)) prefetch(next_place);
    fresh_.receive(layer_, has_last_page_ || has_page_of(max(task_.first_fresh(), span_.first)));
    meet();
    if (!exists(number)) return;

    Slice slice([&](int element) {
      const T* query = fresh_.query(own_query()) + first_element() + element;
      return head_.has(first_element() + element) ? *reinterpret_cast<const Eight*>(query) : Eight{};
    });
#pragma unroll 1
    for (int turn = 0;; ++turn) {
      if (gaps.fresh != 0) fill(page, number, gaps.fresh);
      slice.add(seen(whole_scores(slice.scores(page), turn % 2), scale, gaps.seen), page, turn == 0);
      number += step;
      if (!exists(number)) break;
      const int later_place = place_of(number + step);
      // So long a context will not stay in the L2 cache, and would only push out the mailboxes.
      page = load(number, next_place, /*streamed=*/true);
      next_place = later_place;
      if (exists(number + step)) prefetch(next_place);
      gaps = gaps_in(number);
    }
    slice.store(parts + (slice_index() * head_.teams() + team()) * Slice::part_size,
                worker_warps * Slice::part_size, task_.queries);
  }

  /// Writes the rows' own keys and values to the cache, if their page is the task's. The fresh heads must
  /// still be there.
  __device__ void append() const {
    const int element = worker_threads - 1 - block::thread();  // the first warps have parts to merge
    if (element >= head_.size() || !has_last_page_) return;
    T* const keys = keys_at(place_of(span_.last_page())) + element;
#pragma unroll 1
    for (int position = span_.last + 1 - task_.rows; position <= span_.last; ++position) {
      T* const slot = keys + position % unsigned{page_size} * head_.size();
      slot[0] = fresh_.key(position)[element];
      slot[to_values_] = fresh_.key(position)[fresh_.stride() + element];
    }
  }

 private:
  /// Bits for a page's positions.
  struct Gaps {
    unsigned fresh;
    unsigned seen;  ///< by this quad's query, from this lane's first on
  };

  __device__ int team() const { return context_.warp >> head_.log2_slices(); }
  __device__ int slice_index() const { return context_.warp & (head_.slices() - 1); }
  __device__ int first_element() const { return slice_index() * Slice::slice; }
  /// The quads past the last query repeat it.
  __device__ int own_query() const { return min(warp::quad(), task_.queries - 1); }
  __device__ bool exists(int number) const { return number <= span_.last_page(); }

  __device__ bool has_page_of(unsigned position) const {
    const int number = static_cast<int>(position / page_size) - span_.first_page();
    return task_.split.count == 1 || number % task_.split.count == task_.split.index;
  }

  /// Where in the cache the row's page `number` is.
  __device__ int place_of(int number) const { return table_[min(number, span_.last_page())]; }

  __device__ T* keys_at(int place) const {
    return keys_ +
           static_cast<std::ptrdiff_t>(place * shape_.kv_heads + task_.kv_head) * (page_size * head_.size());
  }

  __device__ Gaps gaps_in(int number) const {
    const Span own = Span::of(span_.last - task_.query(shape_, own_query()).rows_back, layer_.window);
    return {computed_now(Span{max(task_.first_fresh(), span_.first), span_.last}.in_page(number)),
            computed_now(own.in_page(number) >> Slice::position(0))};
  }

  /// Replaces this lane's packs at the `wanted` positions with `read(from, elements_left)`. A position's key
  /// and value lie `stride` elements after those of the one before.
  template <class Read>
  __device__ void replace(Page& page, unsigned wanted, const T* keys, const T* values, int stride,
                          Read read) const {
    const auto take = [&](Eight& pack, const T* heads, Place first, Place onward) {
      const int element = first_element() + first.element;
      const bool is_wanted = (wanted >> first.position >> onward.position & 1) != 0;
      // In two steps, so that a lane works out one address and the rest are constants.
      const T* from =
          heads + (first.position * stride + element) + (onward.position * stride + onward.element);
      if (is_wanted && head_.has(element + onward.element))
        pack = read(from, head_.size() - element - onward.element);
    };
    page.for_each_key([&](Eight& pack, Place onward) { take(pack, keys, Page::first_key(), onward); });
    page.for_each_value([&](Eight& pack, Place onward) { take(pack, values, Page::first_value(), onward); });
  }

  /// What is not cached, or seen by none of the rows, is zero.
  __device__ Page load(int number, int place, bool streamed) const {
    const T* keys = keys_at(place);
    Page page = {};
    replace(page, Span{span_.first, task_.first_fresh() - 1}.in_page(number), keys, keys + to_values_,
            head_.size(), [&](const T* from, int count) {
              return head_.size() % 8 == 0 ? Eight::load_uncached(from, streamed)
                                           : load_unaligned(from, count);
            });
    return page;
  }

  /// Starts moving this warp's slice of a page to the L2 cache, with a key or a value in each lane.
  __device__ void prefetch(int place) const {
    const T* heads = keys_at(place) + (warp::lane() < page_size ? 0 : to_values_);
    const T* line = heads + warp::lane<page_size>() * head_.size() + first_element();
    if (head_.has(first_element())) prefetch_line(line);
  }

  /// Such heads are rare, so this is short and slow: it shifts the elements in, from the last to the first.
  __device__ static Eight load_unaligned(const T* from, int count) {
    Eight pack{};
#pragma unroll 1
    for (int i = min(count, 8) - 1; i >= 0; --i) {
      const Eight later = pack;
      pack = {};
      pack.put(0, from[i]);
#pragma unroll
      for (int j = 1; j < 8; ++j) pack.put(j, later.get(j - 1));
    }
    return pack;
  }

  __device__ void fill(Page& page, int number, unsigned fresh) const {
    const T* keys = fresh_.key(number * page_size);  // where the page's first would be, were it fresh
    replace(page, fresh, keys, keys + fresh_.stride(), 2 * fresh_.stride(),
            [](const T* from, int /*count*/) { return *reinterpret_cast<const Eight*>(from); });
  }

  /// Adds up the scores of the team's slices, through one of two `buffer`s that take turns.
  __device__ Scores whole_scores(Scores mine, int buffer) const {
    if (head_.slices() == 1) return mine;
    const int lanes = task_.queries * warp::quad_size;
    const int lane = own_query() * warp::quad_size + warp::lane<warp::quad_size>();
    Scores* const of_team = shared_at<Scores>(context_.job.layout.scores) +
                            (buffer * worker_warps + team() * head_.slices()) * lanes + lane;
    if (warp::lane() < lanes) of_team[slice_index() * lanes] = mine;
    __barrier_sync_count(first_teams_barrier + team(), warp::size * head_.slices());
    Scores total = of_team[0];
#pragma unroll
    for (int slice = 1; slice < HeadSize<Size>::most_slices; ++slice) {
      if (slice >= head_.slices()) break;
      const Scores theirs = of_team[slice * lanes];
#pragma unroll
      for (int i = 0; i < 4; ++i) total.values[i] += theirs.values[i];
    }
    return total;
  }

  __device__ static Scores seen(Scores scores, float scale, unsigned bits) {
#pragma unroll
    for (int i = 0; i < 4; ++i)
      scores.values[i] = (bits >> (i / 2 * 8 + i % 2) & 1) != 0 ? scale * scores.values[i] : -infinity;
    return scores;
  }

  Context<T>& context_;
  const AttentionShape& shape_;
  HeadSize<Size> head_;
  const LayerAttention<T>& layer_;
  const AttentionTask& task_;
  FreshHeads<T, Size> fresh_;
  Span span_;  // of all the task's rows
  const int* table_;
  T* keys_;  // the layer's
  std::ptrdiff_t to_values_;
  bool has_last_page_;
};

}  // namespace microgpt::detail::grid
