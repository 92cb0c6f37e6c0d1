// How a Hugging Face folder wants its model run.
#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "microgpt_cuda/core/sampling_limits.hpp"
#include "microgpt_cuda/io/folder/settings.hpp"
#include "microgpt_cuda/model/model.hpp"

namespace microgpt::detail {

/// The ids under `key`, which holds one or a list. Those outside the vocabulary are left out: they can never
/// be drawn, and small models often keep the ids of the large one that their config came from.
inline std::vector<int> special_ids(const Settings& generation, const Settings& settings,
                                    const std::string& key, int unset, int vocabulary) {
  const Settings& source = generation.find(key) != nullptr ? generation : settings;
  const Json said = source.mentions(key) ? source.at(key) : Json(unset);
  std::vector<int> ids;
  for (const Json& id : said) {  // a number is a list of one, and null of none
    if (!id.is_number_integer() || said.is_object())
      throw ModelError(source.describe(key) + " must be an id or a list of ids");
    if (id.get<double>() >= 0 && id.get<double>() < vocabulary) ids.push_back(id.get<int>());
  }
  return ids;
}

inline void set_end_tokens(const std::vector<int>& ids, Config& config) {
  config.end_token = ids.empty() ? -1 : ids[0];
  if (!ids.empty()) config.more_end_tokens.assign(ids.begin() + 1, ids.end());
}

/// Replaces the family's usual start and end tokens in `config` by the folder's.
inline void read_special_tokens(const Settings& generation, const Settings& settings, Config& config) {
  const auto starts =
      special_ids(generation, settings, "bos_token_id", config.start_token, config.vocabulary);
  const auto ends = special_ids(generation, settings, "eos_token_id", config.end_token, config.vocabulary);
  config.start_token = starts.empty() ? -1 : starts[0];
  set_end_tokens(ends, config);
}

/// Top-k and top-p are read for a greedy model too, since they apply once a user gives a temperature.
inline GenerationDefaults read_defaults(const Settings& generation) {
  GenerationDefaults defaults;
  defaults.samples = 1;
  defaults.max_tokens = 128;
  defaults.sampling.temperature = generation.get("do_sample", false) ? generation.get("temperature", 1.F) : 0;
  const Json* top_k = generation.find("top_k");
  const bool is_off =
      top_k != nullptr && top_k->is_number() && top_k->get<double>() == -1;  // as vLLM spells it
  defaults.sampling.top_k = is_off ? 0 : generation.get("top_k", 50);
  defaults.sampling.top_p = generation.get("top_p", 1.F);
  defaults.repetition_penalty = generation.get("repetition_penalty", 1.F);
  naming(generation.name(), [&] {
    validate(defaults.sampling);
    validate_repetition_penalty(defaults.repetition_penalty);
  });
  return defaults;
}

/// An assumption for each setting that would change transformers' text and that is not applied. They are not
/// refused, since the model and its logits are sound without them. The samplers have min-p, but taking it
/// from here would change the text that a seed gave in 0.1.0.
inline std::vector<std::string> ignored_settings(const Settings& generation) {
  std::vector<std::string> assumptions;
  const auto note = [&](const Json& neutral, std::initializer_list<const char*> keys) {
    for (const char* key : keys) {
      if (generation.changes(key, neutral))
        assumptions.push_back("that " + generation.describe(key) + " can be ignored");
    }
  };
  note(nullptr, {"bad_words_ids", "begin_suppress_tokens", "dola_layers", "exponential_decay_length_penalty",
                 "force_words_ids", "forced_bos_token_id", "forced_eos_token_id", "sequence_bias",
                 "stop_strings", "suppress_tokens", "top_h", "watermarking_config"});
  note(0, {"encoder_no_repeat_ngram_size", "epsilon_cutoff", "eta_cutoff", "min_length", "min_new_tokens",
           "min_p", "no_repeat_ngram_size", "penalty_alpha"});
  note(1, {"encoder_repetition_penalty", "guidance_scale", "num_beams", "typical_p"});
  note(false, {"token_healing"});
  return assumptions;
}

}  // namespace microgpt::detail
