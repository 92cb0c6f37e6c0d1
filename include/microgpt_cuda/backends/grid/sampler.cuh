// Drawing each row's token. Greedy and plain sampling happen in the head, as each logit is made, so a block
// has only its best token to report. Top-k, top-p and min-p take two more hand-overs: some blocks survey a
// row's scores, and one decides.
#pragma once

#include "microgpt_cuda/backends/grid/steering.cuh"
#include "microgpt_cuda/core/memory_intrinsics.hpp"

namespace microgpt::detail::grid {

/// What becomes of one of a row's logits, on its way to the score that a draw ranks.
template <class T>
__device__ __noinline__ float score_of(int row, int token, float logit) {
  const Plan<T>& plan = Context<T>::header().plan;
  const Job<T>& job = Context<T>::header().job;
  const Feed feed = Context<T>::feed(row);
  const Stream& stream = job.streams[feed.stream];
  if (feed.position < stream.first_draw) return logit;
  logit = plan.logit_rule(logit);
  if (job.logits.data != nullptr) job.logits.row(row)[token] = logit;
  if (stream.tallies != nullptr) {
    Tally tally = stream.tallies[token];
    // This row counts only if the guesses up to it are right, and they have then been drawn.
#pragma unroll 1
    for (int back = 0; back < min(feed.earlier, feed.position - stream.first_draw); ++back)
      tally.uses += Context<T>::feed(row - back).token == token ? Tally::drawn : 0;
    logit = adjust(logit, tally, stream.penalties);
  }
  if (stream.is_masked && (job.steering.masks[row * job.steering.words + token / 32] >> token % 32 & 1) == 0)
    logit -= infinity;  // NaN stays NaN
  if (stream.sampling.filters()) {
    job.scores.row(row)[token] = logit;
  } else if (stream.sampling.temperature > 0) {
    logit += noise(stream.sampling, {stream.sample, feed.position}, token);
  }
  return logit;
}

/// The best of the block's logits of a warp's own row. It waits for any mask.
template <class T>
class BestLogit {
 public:
  __device__ explicit BestLogit(const Context<T>& context) : row_(min(context.own_row(), context.rows - 1)) {
    const Stream& stream = context.job.streams[context.feed(row_).stream];
    is_score_ = context.plan.logit_rule.changes_nothing() && context.job.logits.data == nullptr &&
                stream.tallies == nullptr && !stream.is_masked && stream.sampling.temperature == 0;
    if (context.job.steering.posted == nullptr || !context.has_own_row()) return;
    if (agreed(receive_mask<T>(row_) ? 1 : 0) == 0) best_ = {INT_MAX, Drawn::not_yet};  // which nothing beats
  }

  /// For a lane, whose tokens come in order.
  __device__ void consider(int token, float logit) {
    const int key = warp::ordered(is_score_ ? logit : score_of<T>(row_, token, logit));
    if (key > best_.key) best_ = {key, token};
  }

  __device__ warp::Rank of_warp() const { return warp::first(best_); }

 private:
  int row_;
  bool is_score_;  // whether a logit is, as it comes
  warp::Rank best_;
};

/// The rest of a step's draws.
template <class T>
class Sampler {
 public:
  __device__ explicit Sampler(Context<T>& context)
      : context_(context), plan_(context.plan), job_(context.job) {}

  /// For the whole block. Whoever gets a block's report also sees all that it has written: the KV cache above
  /// all. A block that has failed stays silent, so that no other takes its nonsense for a token.
  __device__ void report(warp::Rank best) {
    if (context_.any_failed()) return;
    if (context_.has_own_row() && warp::lane() == 0) {
      release_and_acquire();
      plan_.mail.ranks.post(slot(context_.own_row(), this_block()), best.key, context_.round);
      plan_.mail.ranks.post(slot(context_.own_row(), this_block()) + 1, best.token, context_.round);
    }
    if (!job_.filters) return;
    survey_shares();
    decide_rows();
    __syncthreads();  // so that no warp still reads this step's rows when the next arrive
  }

  /// For a warp: waits for every block's report, and gives the row's token, or `Drawn::not_yet` if a mask was
  /// late.
  __device__ int await_token(int row) {
    const warp::Rank best = await_first(plan_.mail.ranks, row, blocks());
    if (best.token == Drawn::not_yet) return best.token;
    if (!filters(row)) return best.can_be_drawn() ? best.token : no_token;
    int token[1];
    plan_.mail.decided.gather(token, {row}, context_.round, context_.watch);
    return token[0];
  }

 private:
  __device__ static int slot(int row, int block) { return 2 * (row * blocks() + block); }

  __device__ const float* scores(int row) const { return job_.scores.row(row); }
  __device__ block::SamplerScratch& scratch() const {
    return *shared_at<block::SamplerScratch>(job_.layout.input);
  }
  __device__ const Stream& stream_of(int row) const { return job_.streams[context_.feed(row).stream]; }
  __device__ Draw draw_of(int row) const { return {stream_of(row).sample, context_.feed(row).position}; }
  __device__ bool filters(int row) const {
    return stream_of(row).sampling.filters() && context_.feed(row).position >= stream_of(row).first_draw;
  }

  /// For a warp: the first of a row's `count` ranks, and an acquire of what their writers released.
  __device__ warp::Rank await_first(const Mailbox<int>& mailbox, int row, int count) {
    warp::Rank best;
    mailbox.collect_in_warps<5>(slot(row, 0), slot(row, count), context_.round, {0, 1}, context_.watch,
                                [&](int /*place*/, Mailbox<int>::Run rank) {
                                  const warp::Rank theirs{rank.values[0], rank.values[1]};
                                  if (theirs.ahead_of(best)) best = theirs;
                                });
    release_and_acquire();
    __syncwarp();
    return warp::first(best);
  }

  /// For the whole block: the same wait. False if it failed.
  __device__ bool await_all(const Mailbox<int>& mailbox, int row, int count) {
    if (context_.warp == 0) await_first(mailbox, row, count);
    return !context_.any_failed();
  }

  __device__ void survey_shares() {
    const int shares = plan_.survey_shares;
#pragma unroll 1
    for (int task = this_block(); task < context_.rows * shares; task += blocks()) {
      const int row = task / shares;
      const Share share{task % shares, shares};
      if (!filters(row) || !await_all(plan_.mail.ranks, row, blocks())) continue;
      const Sampling sampling = stream_of(row).sampling;
      block::survey(plan_.surveys[task], scores(row), plan_.vocabulary, sampling, draw_of(row), scratch(),
                    share);
      if (block::thread() >= 2) continue;
      release_and_acquire();
      plan_.mail.surveyed.post(slot(row, share.index) + block::thread(), 0, context_.round);
    }
  }

  __device__ void decide_rows() {
#pragma unroll 1
    for (int row = blocks() - 1 - this_block(); row < context_.rows; row += blocks()) {
      if (!filters(row) || !await_all(plan_.mail.surveyed, row, plan_.survey_shares)) continue;
      const Sampling sampling = stream_of(row).sampling;
      const int token = block::decide(plan_.surveys + row * plan_.survey_shares, plan_.survey_shares,
                                      scores(row), plan_.vocabulary, sampling, draw_of(row), scratch());
      if (block::thread() == 0) plan_.mail.decided.post(row, token, context_.round);
    }
  }

  Context<T>& context_;
  const Plan<T>& plan_;
  const Job<T>& job_;
};

}  // namespace microgpt::detail::grid
