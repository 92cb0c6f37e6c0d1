// Which of several labels follows a prompt.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "microgpt_cuda/engine/batch.hpp"
#include "microgpt_cuda/engine/overflow.hpp"
#include "microgpt_cuda/engine/prompt.hpp"

namespace microgpt {

struct Choice {
  std::string text;
  double probability = 0;      ///< as a share of all the labels'
  double log_probability = 0;  ///< the model's own, natural, and summed over the label's tokens
};

namespace detail {

/// The ids of a prompt and a label as one text, where "Answer: " and "yes" end in the one token " yes".
/// Only the prompt's end is tokenized again, so that many labels cost little after a long prompt.
inline std::vector<int> joined(std::vector<int> ids, const std::string& label, const Model& model) {
  constexpr std::size_t most_in_tail = 16;
  std::size_t first = ids.size();
  while (first > 0 && ids.size() - first < most_in_tail && model.tokenizer.has_text(ids[first - 1])) --first;
  const std::string tail = model.tokenizer.decode({ids.data() + first, ids.data() + ids.size()});
  const std::vector<int> without = Prompt(tail).bare_ids(model);
  std::vector<int> added = Prompt(tail + label).bare_ids(model);
  const std::size_t kept = shared_length(without, added);
  const std::size_t replaced = without.size() - kept;
  if (replaced < ids.size() && std::equal(without.rbegin(), without.rbegin() + replaced, ids.rbegin())) {
    ids.resize(ids.size() - replaced);
    added.erase(added.begin(), added.begin() + kept);
  } else {  // the first token must stay to be fed, and ids that the tokenizer would not make stay as given
    added = Prompt(label).bare_ids(model);
  }
  if (added.empty()) throw ArgumentError("it has no tokens; give it some text");
  ids.insert(ids.end(), added.begin(), added.end());
  return ids;
}

/// The ids of `prompt` and each label. Throws an ArgumentError that names the first that is of no use.
inline std::vector<std::vector<int>> labelled_texts(const std::vector<int>& prompt,
                                                    const std::vector<std::string>& labels,
                                                    const Model& model) {
  if (labels.empty()) throw ArgumentError("there are no labels to choose from; give at least one");
  std::vector<std::vector<int>> texts;
  std::map<std::vector<int>, std::size_t> numbers;
  try {
    for (const std::string& label : labels) {
      require_short(label, model, "shorten it");
      require_utf8(label);
      std::vector<int> ids = joined(prompt, label, model);
      if (ids.size() - 1 > static_cast<std::size_t>(model.config.context)) {
        throw ArgumentError(message("with the prompt it has ", ids.size(),
                                    " tokens, and the model's context holds ", model.config.context,
                                    "; shorten them"));
      }
      if (const auto [same, is_new] = numbers.emplace(ids, texts.size() + 1); !is_new)
        throw ArgumentError(message("it has the tokens of label ", same->second, "; give each label once"));
      texts.push_back(std::move(ids));
    }
  } catch (const ArgumentError& error) {
    throw ArgumentError(message("label ", texts.size() + 1, ": ", error.what()));
  }
  return texts;
}

/// The log-probability of each text's ids after the `shared` that all start with. Those are fed once, and
/// each text then finds them in the KV cache.
inline std::vector<double> score_endings(EngineState& state, const std::vector<std::vector<int>>& texts,
                                         int shared) {
  Group group;
  group.options.streams = Capacity::max_running;
  group.options.reuse_prefix = true;
  int longest = 0;
  for (const std::vector<int>& ids : texts) longest = std::max(longest, static_cast<int>(ids.size()) - 1);
  if (shared > 1) {  // the last is fed with each text, whose first token it predicts
    Batch(state, group, 1, longest, [&](Group& same, std::uint64_t /*done*/) {
      return std::make_unique<Sequence>(same, texts[0], shared - 1);
    }).finished_front();
  }
  group.options.prompt_logprobs = true;
  Batch batch(state, group, texts.size(), longest, [&](Group& same, std::uint64_t done) {
    auto sequence = std::make_unique<Sequence>(same, texts[done], static_cast<int>(texts[done].size()) - 1);
    sequence->scored_from = shared - 1;
    return sequence;
  });
  std::vector<double> sums;
  for (; !batch.empty(); batch.pop()) sums.push_back(batch.finished_front().scored_sum());
  return sums;
}

inline std::vector<Choice> choose(EngineState& state, const std::vector<int>& prompt,
                                  const std::vector<std::string>& labels) {
  const std::vector<std::vector<int>> texts = labelled_texts(prompt, labels, state.model);
  std::size_t shared = prompt.size();
  for (const std::vector<int>& ids : texts) shared = std::min(shared, shared_length(prompt, ids));
  const std::vector<double> sums = score_endings(state, texts, static_cast<int>(shared));

  const double best = *std::max_element(sums.begin(), sums.end());
  double total = 0;
  for (const double sum : sums) {
    require_finite(sum, state.model.config);
    total += std::exp(sum - best);
  }
  std::vector<Choice> choices;
  choices.reserve(labels.size());
  for (std::size_t i = 0; i < labels.size(); ++i)
    choices.push_back({labels[i], std::exp(sums[i] - best) / total, sums[i]});
  return choices;
}

}  // namespace detail
}  // namespace microgpt
