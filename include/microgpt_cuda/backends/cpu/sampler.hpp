// From a row of logits to what a step gives back.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <vector>

#include "microgpt_cuda/core/sampling.hpp"
#include "microgpt_cuda/runtime/backend.hpp"

namespace microgpt::detail::cpu {

/// Orders tokens by their logits, with the lower id first on a tie.
struct Ahead {
  const float* logits;

  bool operator()(int a, int b) const { return logits[a] > logits[b] || (logits[a] == logits[b] && a < b); }
};

/// `logits`, with minus infinity for the tokens that top-k, top-p and min-p drop. No logit may be NaN.
inline std::vector<float> filtered(const std::vector<float>& logits, const Sampling& sampling) {
  const Ahead better{logits.data()};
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
  const float floor = logit_floor(sampling, *std::max_element(logits.begin(), logits.end()));
  for (const int token : tokens) {
    if (logits[token] >= floor) result[token] = logits[token];
  }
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
      // The noise is below -log(u), and that below ln 2 for each leading zero of u and two more.
      const float most_noise = ln_2 * static_cast<float>(__builtin_clz(bits.of(token) | 1) + 2);
      if (logits[token] + sampling.temperature * most_noise <= highest) continue;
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

/// The log-probabilities of `token` and of the `top` most likely ones.
inline TokenLogprobs logprobs_of(const float* logits, int vocabulary, int token, int top) {
  const float highest = *std::max_element(logits, logits + vocabulary);
  double total = 0;
  for (int i = 0; i < vocabulary; ++i) total += std::exp(logits[i] - highest);
  const auto logprob = [&](int id) { return static_cast<float>(logits[id] - highest - std::log(total)); };
  TokenLogprobs result{token, logprob(token)};
  if (top == 0 || std::isnan(total)) return result;
  std::vector<int> ids(vocabulary);
  std::iota(ids.begin(), ids.end(), 0);
  const auto end = ids.begin() + std::min(top, vocabulary);
  std::partial_sort(ids.begin(), end, ids.end(), Ahead{logits});
  for (auto id = ids.begin(); id != end; ++id) result.top.push_back({*id, logprob(*id)});
  return result;
}

/// Applies the row's bias, mask and penalties.
inline void adjust_all(std::vector<float>& logits, const Row& row) {
  std::vector<Tally> tallies(logits.size());
  for (int i = 0; i < row.prompt_length; ++i) tallies[row.ids[i]].uses = Tally::in_prompt;
  for (int i = row.prompt_length; i < row.end(); ++i) tallies[row.ids[i]].uses += Tally::drawn;
  for (const auto& [token, bias] : row.options->logit_bias) tallies[token].bias = bias;
  for (int token = 0; token < static_cast<int>(logits.size()); ++token) {
    if (row.steer != nullptr && !row.mask()->allows(token)) tallies[token].bias = -infinity;
    logits[token] = adjust(logits[token], tallies[token], penalties_of(*row.options));
  }
}

inline int draw_token(const Row& row, const float* logits, int vocabulary) {
  std::vector<float> scores(logits, logits + vocabulary);
  if (row.adjusts()) adjust_all(scores, row);
  return sample(scores, row.options->sampling, row.draw());
}

/// Draws the token of a row that wants one, from the logits after its last.
inline void draw(Outcome& outcome, const Row& row, const float* logits, int vocabulary) {
  const Options& options = *row.options;
  outcome.token = draw_token(row, logits, vocabulary);
  if (options.logprobs && outcome.token != no_token)
    outcome.logprobs = logprobs_of(logits, vocabulary, outcome.token, *options.logprobs);
}

}  // namespace microgpt::detail::cpu
