#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/core/sampling.hpp"
#include "microgpt_cuda/model/config.hpp"
#include "microgpt_cuda/model/tokenizer.hpp"
#include "microgpt_cuda/model/weights.hpp"

namespace microgpt {

/// How a model's makers meant it to be run. The command line starts from these. The defaults are microGPT's.
struct GenerationDefaults {
  int samples = 20;
  std::optional<int> max_tokens = {};
  Sampling sampling = {};
  float repetition_penalty = 1;
};

/// Everything that a model file holds, on the host. `load` makes one, and so can a program.
struct Model {
  Config config;
  Weights weights;
  Tokenizer tokenizer;
  GenerationDefaults defaults;
  std::vector<std::string> assumptions;  ///< what its file left unsaid and the loader had to guess
  int full_context = 0;                  ///< what `LoadOptions::context` shortened, or 0
  std::string chat_template = {};        ///< in Jinja, as its makers wrote it; empty if it has none
  std::map<std::string, std::string> named_chat_templates = {};  ///< any others, such as `tool_use`
  /// What a template's variables such as `pad_token` hold; one that is empty is undefined. Where `bos_token`
  /// and `eos_token` are left out, they are the config's start and end tokens.
  std::map<std::string, std::string> special_tokens = {};
};

namespace detail {

/// Throws a ModelError unless a list of characters has an entry for each id. Any other tokenizer may differ
/// in size: an id that it lacks has no text, and one that the model lacks is refused in a prompt.
inline void validate_tokenizer(const Config& config, const Tokenizer& tokenizer) {
  if (tokenizer.is_characters() && tokenizer.size() != config.vocabulary) {
    throw ModelError(message("the token list has ", tokenizer.size(),
                             " entries, but the model's vocabulary is ", config.vocabulary));
  }
}

}  // namespace detail

/// Throws a ModelError unless the three parts are sound and agree.
inline void validate(const Model& model) {
  validate(model.config);
  detail::validate_weights(model.config, model.weights);
  detail::validate_tokenizer(model.config, model.tokenizer);
}

}  // namespace microgpt
