#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <vector>

#include "microgpt_cuda/core/sampling.hpp"

namespace microgpt::detail::cpu {

/// Applies a repetition penalty to the logit of each token in `seen`, once however often it is there.
inline void penalize_repeats(std::vector<float>& logits, const std::vector<int>& seen, float penalty) {
  if (penalty == 1) return;
  std::vector<bool> done(logits.size());
  for (const int token : seen) {
    if (!done[token]) logits[token] = penalize(logits[token], penalty);
    done[token] = true;
  }
}

/// `logits`, with minus infinity for the tokens that top-k and top-p drop. No logit may be NaN.
inline std::vector<float> filtered(const std::vector<float>& logits, const Sampling& sampling) {
  const auto better = [&](int a, int b) {
    return logits[a] > logits[b] || (logits[a] == logits[b] && a < b);
  };
  const auto worse = [&](int a, int b) { return better(b, a); };
  std::vector<int> tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  if (sampling.top_k > 0 && static_cast<std::size_t>(sampling.top_k) < tokens.size()) {
    std::nth_element(tokens.begin(), tokens.begin() + sampling.top_k, tokens.end(), better);
    tokens.resize(sampling.top_k);
  }
  if (sampling.top_p < 1) {
    // A heap puts in order only the tokens that are kept, which gather at its end.
    std::make_heap(tokens.begin(), tokens.end(), worse);
    const float highest = logits[tokens[0]];
    const auto weight = [&](int id) {
      return relative_probability(logits[id], highest, sampling.temperature);
    };
    double total = 0;
    for (const int token : tokens) total += weight(token);
    double kept = 0;
    auto heap_end = tokens.end();
    do {
      std::pop_heap(tokens.begin(), heap_end, worse);
      kept += weight(*--heap_end);
    } while (kept < sampling.top_p * total && heap_end != tokens.begin());
    tokens.erase(tokens.begin(), heap_end);
  }
  std::vector<float> result(logits.size(), -infinity);
  for (const int token : tokens) result[token] = logits[token];
  return result;
}

/// The token with the highest logit + noise.
inline int best_score(const std::vector<float>& logits, const Sampling& sampling, Draw draw) {
  constexpr float highest_gumbel = 23;  // -log(2^-33), rounded up
  const auto vocabulary = static_cast<int>(logits.size());
  int best = no_token;
  float highest = -infinity;
  const auto can_win = [&](float logit) { return logit + sampling.temperature * highest_gumbel > highest; };
  for (int first = 0; first < vocabulary; first += 4) {
    const int end = std::min(first + 4, vocabulary);
    if (std::none_of(logits.begin() + first, logits.begin() + end, can_win)) continue;
    const NoiseBits bits(sampling.seed, draw, first / 4);
    for (int token = first; token < end; ++token) {
      const float score = logits[token] + sampling.temperature * gumbel(bits.of(token));
      if (score > highest) {
        best = token;
        highest = score;
      }
    }
  }
  return best;
}

/// Draws a token by the rule in core/sampling.hpp, as `warp::sample` does on a GPU.
inline int sample(const std::vector<float>& logits, const Sampling& sampling, Draw draw) {
  if (std::any_of(logits.begin(), logits.end(), [](float logit) { return std::isnan(logit); }))
    return no_token;
  return sampling.filters() ? best_score(filtered(logits, sampling), sampling, draw)
                            : best_score(logits, sampling, draw);
}

}  // namespace microgpt::detail::cpu
