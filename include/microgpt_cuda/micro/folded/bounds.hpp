// A proof, made at load, that no text can overflow the folded kernel's lean build. That build can then leave
// out softmax's maximum and the sampler's check for NaN.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "microgpt_cuda/micro/folded/weights.hpp"

namespace microgpt::detail::folded {

/// The most by which the attention score of `earlier`, at any position, can exceed `later`'s own score.
template <class Shape>
float highest_score_gap(const FoldedWeights<Shape>& weights, int earlier, int later, int context) {
  const TokenTable<Shape>& key = weights.tokens[earlier];
  const TokenTable<Shape>& query = weights.tokens[later];
  float highest = 0;
  for (int position = 1; position < context; ++position) {
    for (int seen = 0; seen < position; ++seen) {
      for (int head = 0; head < Shape::heads; ++head) {
        float score = 0;
        for (int i = head * Shape::head_size; i < (head + 1) * Shape::head_size; ++i) {
          score += query.query[position][i] * (key.images.key[i] + weights.positions[seen].key[i]);
        }
        highest = std::max(highest, score * key.scales[seen].attention - query.own_score[position][head]);
      }
    }
  }
  return highest;
}

/// Whether softmax's weights, taken relative to a token's own, stay below 2^64 for every text.
template <class Shape>
bool softmax_is_bounded(const FoldedWeights<Shape>& weights, const Config& config) {
  constexpr float highest_gap = 64;
  for (int earlier = 0; earlier < config.vocabulary; ++earlier) {
    for (int later = 0; later < config.vocabulary; ++later) {
      if (highest_score_gap(weights, earlier, later, config.context) > highest_gap) return false;
    }
  }
  return true;
}

/// Every value in a step is a short sum of products of at most six table entries, or of three and a softmax
/// weight. With entries up to 2^16, all of those stay below a float's 2^128.
template <class Shape>
bool cannot_overflow(const FoldedWeights<Shape>& weights, const Config& config) {
  constexpr float highest_entry = 0x1p16F;
  std::vector<float> entries(sizeof weights / sizeof(float));
  std::memcpy(entries.data(), &weights, sizeof weights);
  entries.push_back(1 / std::sqrt(config.norm_epsilon));  // the most that the MLP's norm can scale by
  return std::all_of(entries.begin(), entries.end(), [&](float x) { return std::abs(x) <= highest_entry; }) &&
         softmax_is_bounded(weights, config);
}

}  // namespace microgpt::detail::folded
