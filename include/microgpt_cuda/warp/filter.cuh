// Top-k, top-p and min-p, without sorting. All keep the tokens down to some rank, so each comes down to
// finding the last token kept.
#pragma once

#include <climits>

#include "microgpt_cuda/core/sampling.hpp"
#include "microgpt_cuda/warp/rank.cuh"

namespace microgpt::warp {

/// Which tokens survive top-k, top-p and min-p. The default keeps them all.
struct Filter {
  Rank last;

  __device__ bool keeps(int token, float logit) const { return !last.ahead_of({ordered(logit), token}); }

  /// The same, less the tokens whose logits are below `floor`.
  __device__ Filter at_least(float floor) const {
    const Rank lowest{ordered(floor), INT_MAX};
    return {lowest.ahead_of(last) ? lowest : last};
  }
};

}  // namespace microgpt::warp

namespace microgpt::detail {

/// The sum of `weight(logit)` over the tokens that `filter` keeps.
template <class Logits, class Size, class Weight>
__device__ auto kept_weight(Logits logits, Size vocabulary, warp::Filter filter, Weight weight) {
  decltype(weight(0.F)) total = 0;
  warp::for_each(vocabulary, [&](int token) {
    if (filter.keeps(token, logits[token])) total += weight(logits[token]);
  });
  return warp::sum(total);
}

/// `narrow` for a token a lane: each lane adds up the weight down to its own token.
template <class Weight, class Total>
__device__ warp::Filter narrow_by_counting(warp::Rank mine, warp::Filter filter, Weight my_weight,
                                           Total target) {
  Total total = 0;
#pragma unroll
  for (int other = 0; other < warp::size; ++other) {
    const warp::Rank theirs{__shfl_sync(warp::all_lanes, mine.key, other), other};
    const Weight their_weight = __shfl_sync(warp::all_lanes, my_weight, other);
    total += mine.ahead_of(theirs) ? 0 : their_weight;
  }
  const int key = total >= target && mine.ahead_of(filter.last) ? mine.key : INT_MIN;
  const int highest = warp::max(key);
  return highest == INT_MIN ? filter
                            : warp::Filter{{highest, warp::min(key == highest ? mine.token : INT_MAX)}};
}

/// `narrow` for any vocabulary, by quickselect: about 2 ln(vocabulary) rounds that each try one last token.
template <class Logits, class Size, class Weight, class Total>
__device__ warp::Filter narrow_by_selection(Logits logits, Size vocabulary, warp::Filter filter,
                                            Weight weight, Total target) {
  warp::Rank too_few{INT_MAX, 0};  // ahead of every number
  while (true) {
    // Of the tokens still in doubt, try the one with the highest hash: an order unrelated to the logits'.
    warp::Rank mine;
    int my_hash = -1;
    warp::for_each(vocabulary, [&](int token) {
      const warp::Rank rank{warp::ordered(logits[token]), token};
      const auto hash = static_cast<int>(static_cast<unsigned>(token) * 0x9E3779B9U >> 1);
      if (too_few.ahead_of(rank) && rank.ahead_of(filter.last) && hash > my_hash) {
        mine = rank;
        my_hash = hash;
      }
    });
    const int token = warp::argmax(my_hash, my_hash < 0 ? no_token : mine.token);
    if (token == no_token) return filter;

    const warp::Filter trial{{__shfl_sync(warp::all_lanes, mine.key, token % warp::size), token}};
    if (kept_weight(logits, vocabulary, trial, weight) >= target) {
      filter = trial;
    } else {
      too_few = trial.last;
    }
  }
}

/// Narrows `filter` to the fewest tokens whose weight reaches `target`, and to no fewer than one.
template <class Logits, class Size, class Weight, class Total>
__device__ warp::Filter narrow(Logits logits, Size vocabulary, warp::Filter filter, Weight weight,
                               Total target) {
  if (limit(vocabulary) > warp::size) return narrow_by_selection(logits, vocabulary, filter, weight, target);
  const int token = warp::lane();
  const bool inside = token < vocabulary;
  const float logit = inside ? logits[token] : -infinity;
  return narrow_by_counting({inside ? warp::ordered(logit) : INT_MIN, token}, filter, weight(logit), target);
}

/// `warp::filter` for a caller that has tested `sampling.filters()`.
template <class Logits, class Size>
__device__ warp::Filter apply_filters(Logits logits, Size vocabulary, const Sampling& sampling) {
  warp::Filter kept;
  if (sampling.top_k > 0 && sampling.top_k < vocabulary) {
    kept = narrow(logits, vocabulary, kept, [](float) { return 1; }, sampling.top_k);
  }
  const auto highest_logit = [&] {
    float highest = -infinity;
    warp::for_each(vocabulary, [&](int token) { highest = fmaxf(highest, logits[token]); });
    return warp::max(highest);
  };
  if (sampling.top_p < 1) {
    const float highest = highest_logit();
    const auto weight = [&](float logit) {
      return relative_probability(logit, highest, sampling.temperature);
    };
    const float total = kept_weight(logits, vocabulary, kept, weight);
    kept = narrow(logits, vocabulary, kept, weight, sampling.top_p * total);
  }
  // Min-p has a branch of its own. Sharing top-p's makes ptxas work out the warp kernel's noise ahead of the
  // forward pass instead of during its waits, which costs that kernel a tenth of its speed.
  // With the hint, ptxas schedules that forward pass as tightly as with no min-p at all.
  if (__builtin_expect(sampling.has_floor(), 0)) kept = kept.at_least(logit_floor(sampling, highest_logit()));
  return kept;
}

}  // namespace microgpt::detail

namespace microgpt::warp {

/// Applies `sampling`'s top-k, top-p and min-p to a row of logits. Every lane gets the result.
/// `logits` is a pointer or anything else with `[]`; a lane asks only for its own tokens, as in `for_each`.
template <class Logits, class Size>
__device__ Filter filter(Logits logits, Size vocabulary, const Sampling& sampling) {
  return sampling.filters() ? detail::apply_filters(logits, vocabulary, sampling) : Filter{};
}

}  // namespace microgpt::warp
