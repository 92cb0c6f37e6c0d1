#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <vector>

#include "microgpt_cuda/core/sampling.hpp"

namespace microgpt::detail::cpu {

/// `logits`, with minus infinity for the tokens that top-k and top-p drop. No logit may be NaN.
inline std::vector<float> filtered(const std::vector<float>& logits, const Sampling& sampling) {
  std::vector<int> tokens(logits.size());
  std::iota(tokens.begin(), tokens.end(), 0);
  std::stable_sort(tokens.begin(), tokens.end(), [&](int a, int b) { return logits[a] > logits[b]; });
  if (sampling.top_k > 0) tokens.resize(std::min<std::size_t>(sampling.top_k, tokens.size()));
  if (sampling.top_p < 1) {
    std::vector<double> running;
    running.reserve(tokens.size());
    double total = 0;
    for (const int token : tokens) {
      running.push_back(total +=
                        relative_probability(logits[token], logits[tokens[0]], sampling.temperature));
    }
    tokens.resize(std::lower_bound(running.begin(), running.end(), sampling.top_p * total) - running.begin() +
                  1);
  }
  std::vector<float> result(logits.size(), -infinity);
  for (const int token : tokens) result[token] = logits[token];
  return result;
}

/// The token with the highest logit + noise.
inline int best_score(const std::vector<float>& logits, const Sampling& sampling, Draw draw) {
  const auto vocabulary = static_cast<int>(logits.size());
  int best = no_token;
  float highest = -infinity;
  for (int first = 0; first < vocabulary; first += 4) {
    const NoiseBits bits(sampling.seed, draw, first / 4);
    for (int token = first; token < std::min(first + 4, vocabulary); ++token) {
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
