// The end of a step. Greedy and plain sampling happen in the head, as each logit is made, and take one
// hand-over. Top-k, top-p and min-p take a second. Every block comes to the same token, so none has to be
// told.
#pragma once

#include "microgpt_cuda/backends/grid/plan.cuh"

namespace microgpt::detail::grid {

/// Not inlined, so that their registers do not crowd the layers'.
template <class = void>
__device__ __noinline__ void survey(block::RowSummary& out, const float* logits, int vocabulary,
                                    Sampling sampling, Draw draw, Share share) {
  block::survey(out, logits, vocabulary, sampling, draw, header().sampler, share);
}

template <class = void>
__device__ __noinline__ int decide(const block::RowSummary* surveys, int count, const float* logits,
                                   int vocabulary, Sampling sampling, Draw draw) {
  return block::decide(surveys, count, logits, vocabulary, sampling, draw, header().sampler);
}

/// What every block knows once a step is over.
struct StepEnd {
  int token = no_token;
  bool cancelled = false;
  bool failed = false;  ///< a wait gave up, and the rest means nothing
};

template <class T>
class Sampler {
 public:
  __device__ Sampler(const Plan<T>& plan, const Steps<T>& job, Draw draw)
      : plan_(plan),
        job_(job),
        draw_(draw),
        // The host's memory is far away, but the answer is not needed until the head is done.
        cancelled_(this_block() == 0 && block::thread() == 0 ? plan.signals->cancelled : 0) {}

  /// Takes one of this block's logits.
  __device__ void take(int token, float logit) {
    job_.logits[token] = logit;
    if (job_.tallies != nullptr)
      job_.scores[token] = logit = adjust(logit, job_.tallies[token], job_.penalties);
    const bool noisy = job_.sampling.temperature > 0 && !job_.sampling.filters();
    const int key = warp::ordered(noisy ? logit + noise(job_.sampling, draw_, token) : logit);
    if (key > best_.key) best_ = {key, token};
  }

  /// For all the blocks. It also makes what each has written so far visible to the others: the KV cache above
  /// all.
  __device__ StepEnd finish(unsigned round, Watch& watch) {
    StepEnd outcome;
    const warp::Rank best = meet(plan_.mail.ends[0], first(best_), round, watch, outcome);
    if (outcome.failed || !best.can_be_drawn()) return outcome;
    outcome.token = best.token;
    if (!job_.sampling.filters()) return outcome;

    const int vocabulary = plan_.cuts[head].outputs;
    const Share share{this_block(), min(blocks(), block::max_shares(vocabulary, block_threads))};
    if (share.index < share.count)
      survey(plan_.surveys[share.index], job_.scores, vocabulary, job_.sampling, draw_, share);
    meet(plan_.mail.ends[1], {}, round, watch, outcome);
    if (!outcome.failed)
      outcome.token = decide(plan_.surveys, share.count, job_.scores, vocabulary, job_.sampling, draw_);
    return outcome;
  }

 private:
  __device__ static warp::Rank first(warp::Rank mine) {
    return block::first(mine, header().sampler.summary.reduce);
  }

  /// A barrier for the whole grid, with a release and an acquire, that gives the first of the blocks' ranks.
  __device__ warp::Rank meet(const Mailbox<int>& mailbox, warp::Rank mine, unsigned round, Watch& watch,
                             StepEnd& outcome) const {
    // A block that has failed stays silent, so that no other takes its nonsense for a token.
    if (__syncthreads_or(static_cast<int>(watch.failed())) == 0 && block::thread() == 0) {
      __threadfence();
      mailbox.post(2 * this_block(), mine.key, round);
      mailbox.post(2 * this_block() + 1, mine.token, round);
      for (int i = 0; i < 2 && this_block() == 0; ++i) mailbox.post(2 * blocks() + i, cancelled_, round);
    }
    warp::Rank best;
    int cancelled = 0;
    mailbox.collect(0, 2 * blocks() + 2, round, {block::thread(), block_threads}, watch,
                    [&](int index, const auto& run) {
                      const warp::Rank theirs{run.values[0], run.values[1]};
                      if (index == 2 * blocks()) cancelled = run.values[0];
                      if (index < 2 * blocks() && theirs.ahead_of(best)) best = theirs;
                    });
    if (block::thread() <= blocks()) __threadfence();  // in each thread that has collected
    outcome.cancelled = __syncthreads_or(cancelled) != 0;
    outcome.failed = __syncthreads_or(static_cast<int>(watch.failed())) != 0;
    return first(best);
  }

  const Plan<T>& plan_;
  const Steps<T>& job_;
  Draw draw_;
  int cancelled_;
  warp::Rank best_;
};

}  // namespace microgpt::detail::grid
