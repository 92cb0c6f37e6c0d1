// Between two steps. One block, the conductor, gathers the tokens, keeps those that count, guesses more, and
// tells all the blocks the rows of the next step. A step of no rows ends the launch.
#pragma once

#include "microgpt_cuda/backends/grid/sampler.cuh"
#include "microgpt_cuda/core/memory_intrinsics.hpp"

namespace microgpt::detail::grid {

/// For the whole block.
template <class T>
class Conductor {
 public:
  __device__ explicit Conductor(Context<T>& context)
      : context_(context), plan_(context.plan), job_(context.job), verdict_(context.header().verdict) {}

  /// Puts the next step in the block's header, and gives its number of rows. Ends with a barrier.
  __device__ int next_step(Sampler<T>& sampler) {
    if (conducts()) {
      conduct(sampler);
    } else if (context_.warp == 0) {
      int word[1];
      plan_.mail.next_step.gather(word, {warp::lane()}, context_.round, context_.watch);
      release_and_acquire();
      words(context_.header().step)[warp::lane()] = word[0];
    }
    if (context_.any_failed()) {
      if (block::thread() == 0) plan_.signals->timed_out = 1;
      return 0;
    }
    const bool has_row = warp::lane() < max_step_rows && context_.feed(warp::lane()).stream >= 0;
    return warp::min(has_row ? max_step_rows : warp::lane());
  }

 private:
  static_assert(sizeof(Step) == warp::size * sizeof(int));

  __device__ static int* words(Step& step) { return reinterpret_cast<int*>(&step); }

  /// A token for the host, and where it goes. The place is null for a row whose token does not count.
  struct Kept {
    int* place = nullptr;
    int token = 0;
  };

  __device__ void conduct(Sampler<T>& sampler) {
    if (context_.warp < context_.rows) {
      const int token = sampler.await_token(context_.warp);
      if (warp::lane() == 0) verdict_.drawn[context_.warp] = token;
    }
    if (context_.any_failed()) return;
    const Kept kept = context_.warp == 0 ? judge() : Kept{};
    if (job_.drafting.most > 0) draft();
    if (context_.warp != 0) return;
    __syncwarp();
    if (job_.steering.posted != nullptr) guess_expected();
    const int word = words(verdict_.next)[warp::lane()];
    release_and_acquire();
    plan_.mail.next_step.post(warp::lane(), word, context_.round);
    words(context_.header().step)[warp::lane()] = word;
    if (kept.place != nullptr) *kept.place = kept.token;
  }

  /// For a warp, with a row in each lane. A row's token counts unless the row is prompt, or follows a wrong
  /// guess. Each stream's last such token is its row of the next step. Those that count also go to the
  /// stream's tallies and ids.
  __device__ Kept judge() const {
    const int row = min(warp::lane(), context_.rows - 1);
    const Feed feed = context_.feed(row);
    const Stream& stream = job_.streams[feed.stream];
    const int token = verdict_.drawn[row];
    const int index = feed.position - stream.first_draw;
    const bool is_guess = feed.earlier > 0 && index > 0;
    // Only a launch of one stream has guesses.
    const int sound_rows = warp::min(is_guess && verdict_.drawn[row - 1] != feed.token ? row : context_.rows);
    const bool is_late = __any_sync(warp::all_lanes, token == Drawn::not_yet) != 0;
    const bool counts = warp::lane() < sound_rows && index >= 0 && !is_late;
    const bool ends = counts && (index + 1 == job_.tokens || plan_.end_tokens.contain(token));
    const bool stops = __any_sync(warp::all_lanes, ends) != 0 || context_.header().cancelled;

    if (warp::lane() < max_step_rows) verdict_.next.rows[warp::lane()] = {};
    if (warp::lane() == 0) verdict_.kept = sound_rows;
    __syncwarp();
    if (!counts) return {};
    const bool is_last = row + 1 == sound_rows || context_.feed(row + 1).stream != feed.stream;
    if (is_last && !stops) verdict_.next.rows[feed.stream] = {feed.stream, token, feed.position + 1, 0};
    if (stream.tallies != nullptr && token != no_token) atomicAdd(&stream.tallies[token].uses, Tally::drawn);
    if (job_.drafting.most > 0) job_.drafting.ids[feed.position + 1] = token;
    return {&job_.drawn.row(feed.stream)[index],
            is_guess && token != no_token ? token + Drawn::guessed : token};
  }

  /// For a warp: adds the guesses that the host has made in advance, if the step went as it expected.
  __device__ void guess_expected() const {
    const Feed next = verdict_.next.rows[0];
    const int row = warp::lane();
    const bool as_expected =
        next.stream >= 0 && verdict_.kept == context_.rows && next.token == verdict_.expected[0];
    if (as_expected && row > 0 && row < min(tokens_left(next), max_step_rows) &&
        verdict_.expected[row] != no_token)
      verdict_.next.rows[row] = {0, verdict_.expected[row], next.position + row, row};
    __syncwarp();
  }

  /// That the only stream may draw, from the row `next` on.
  __device__ int tokens_left(const Feed& next) const {
    return job_.tokens - (next.position - job_.streams[0].first_draw);
  }

  /// Adds guesses to the next step. All the threads search the context, and then one follows the rule.
  __device__ void draft() const {
    const Drafting& drafting = job_.drafting;
    __syncthreads();
    const Feed next = verdict_.next.rows[0];
    const int length = next.position + 1;
    warp::Rank match{0, 0};
    if (block::thread() == block::threads() - 1) {
      const int before = context_.feed(0).position + 1;
      drafts::learn(*drafting.memory, drafting.ids, before, verdict_.match, verdict_.drawn, verdict_.kept);
    } else if (context_.warp < worker_warps) {
#pragma unroll 4
      for (int at = block::thread(); at < length; at += worker_threads)
        match.key = max(match.key, drafts::rank_match(drafting.ids, length, at));
    }
    __syncwarp();
    match = block::first(match, context_.header().reduce);
    if (block::thread() != 0 || next.stream < 0) return;
    verdict_.match = match.key;
    const int guesses = drafts::guess(*drafting.memory, drafting.ids, length, match.key,
                                      min(drafting.most, tokens_left(next) - 1), drafting.row_cost);
#pragma unroll
    for (int i = 1; i < max_step_rows; ++i) {
      if (i <= guesses) verdict_.next.rows[i] = {0, drafting.ids[next.position + i], next.position + i, i};
    }
  }

  Context<T>& context_;
  const Plan<T>& plan_;
  const Job<T>& job_;
  Verdict& verdict_;
};

}  // namespace microgpt::detail::grid
