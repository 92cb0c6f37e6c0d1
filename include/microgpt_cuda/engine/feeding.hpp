// Prompts that are only fed, for their logits or their likelihood.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "microgpt_cuda/backends/cpu/sampler.hpp"
#include "microgpt_cuda/engine/generation.hpp"
#include "microgpt_cuda/engine/score.hpp"

namespace microgpt::detail {

/// A sequence for each prompt of `order`, whose logits go to the next rows of `out`. If that has too few for
/// one, it waits at the last until its `logits_from` is moved on.
inline Batch logits_batch(EngineState& state, const Order& order, MatrixView<float> out, bool on_device) {
  Group group;
  group.options.streams = Capacity::max_running;  // prompts run together on every backend
  return {state, group, order.samples, longest_prompt(order), [=, &order](Group& same, std::uint64_t done) {
            const std::vector<int> ids = order.prompt(done);
            const auto length = static_cast<int>(ids.size());
            auto sequence = std::make_unique<Sequence>(same, ids, length);
            const int first_row = order.prompt_starts.empty() ? 0 : order.prompt_starts[done];
            sequence->logits = {out.row(first_row), std::min(length, out.rows), out.columns, out.stride};
            sequence->logits_from = 0;
            sequence->logits_on_device = on_device;
            return sequence;
          }};
}

inline void write_logits(EngineState& state, const Order& order, MatrixView<float> out, bool on_device) {
  for (Batch batch = logits_batch(state, order, out, on_device); !batch.empty(); batch.pop())
    batch.finished_front();
}

/// For one prompt, a few rows at a time. The model goes on only once `on_row` has had them.
inline void stream_logits(EngineState& state, const Order& order,
                          const std::function<bool(int, const float*)>& on_row) {
  constexpr int most_logits = 1 << 23;
  const int vocabulary = state.model.config.vocabulary;
  const auto length = static_cast<int>(order.prompt_ids.size());
  Matrix some(std::min(length, most_logits / vocabulary), vocabulary);
  Batch batch = logits_batch(state, order, {some.row(0), some.rows, vocabulary}, false);
  for (int first = 0; first < length; first += some.rows) {
    const int end = std::min(first + some.rows, length);
    batch.change([&](Sequence& sequence) { sequence.logits_from = first; });
    batch.until([&](const Sequence& sequence) { return sequence.most_cached >= end; });
    for (int position = first; position < end; ++position) {
      if (!on_row(position, some.row(position - first))) return;
    }
  }
}

/// Gives each of `scores` the log-probability of its text's ids after the first.
inline void score_on_backend(EngineState& state, const std::vector<std::vector<int>>& texts, int streams,
                             std::vector<Score>& scores) {
  Group group;
  group.options.streams = streams > 0 ? streams : Capacity::max_running;
  group.options.prompt_logprobs = true;
  std::vector<std::size_t> scored;  // the texts that have anything to predict
  int longest = 0;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    if (scores[i].tokens > 0) scored.push_back(i);
    longest = std::max(longest, scores[i].tokens);
  }
  Batch batch(state, group, scored.size(), longest, [&](Group& same, std::uint64_t done) {
    return std::make_unique<Sequence>(same, texts[scored[done]], scores[scored[done]].tokens);
  });
  for (const std::size_t i : scored) {
    scores[i].log_probability = batch.finished_front().scored_sum();
    batch.pop();
  }
}

/// The same by a small kernel, for a bounded number of logits at a time. `order` has no prompts yet.
inline void score_on_kernel(Kernel& kernel, Order order, int vocabulary,
                            const std::vector<std::vector<int>>& texts, std::vector<Score>& scores) {
  constexpr std::size_t most_logits = std::size_t{1} << 24;
  for (std::size_t first = 0, end = 0; first < texts.size(); first = end) {
    order.prompt_ids.clear();
    order.prompt_starts = {0};
    for (; end < texts.size() && order.prompt_ids.size() * vocabulary < most_logits; ++end) {
      order.prompt_ids.insert(order.prompt_ids.end(), texts[end].begin(), texts[end].end() - 1);
      if (scores[end].tokens > 0) order.prompt_starts.push_back(static_cast<int>(order.prompt_ids.size()));
    }
    order.samples = order.prompt_starts.size() - 1;
    if (order.samples == 0) continue;
    const Matrix logits = kernel.logits(order);
    int row = 0;
    for (std::size_t i = first; i < end; ++i) {
      for (int token = 1; token <= scores[i].tokens; ++token)
        scores[i].log_probability +=
            cpu::logprobs_of(logits.row(row++), vocabulary, texts[i][token], 0).logprob;
    }
  }
}

}  // namespace microgpt::detail
