// From what someone's save code wrote to a Model: the shape from the tensors, and the rest from the
// options, else the file, else a guess that is reported. docs/microgpt.md has the rules.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/checkpoint/tensor_names.hpp"
#include "microgpt_cuda/io/checkpoint/words.hpp"
#include "microgpt_cuda/io/file.hpp"
#include "microgpt_cuda/io/load_options.hpp"
#include "microgpt_cuda/model/model.hpp"

namespace microgpt::detail {

/// What a file says, of which only the tensors are sure to be there.
struct Checkpoint {
  NamedMatrices tensors;
  std::optional<std::vector<std::string>> tokens;  ///< perhaps with special tokens, named or empty
  std::optional<int> layers, width, context, vocabulary, heads, start_token, end_token;
  std::optional<Activation> activation;
  std::optional<bool> embedding_norm;
  std::optional<Config> config;          ///< which the tensors must fit, where the file gives the whole of it
  std::vector<std::string> assumptions;  ///< that were made in finding these
};

/// One token for each code point.
inline std::vector<std::string> split_characters(std::string_view text) {
  std::vector<std::string> tokens;
  for (const char32_t point : decode_utf8(text)) append_utf8(tokens.emplace_back(), point);
  return tokens;
}

inline Config shape_of(const Checkpoint& file) {
  const auto tensor = [&](const std::string& name) -> const Matrix& {
    if (file.tensors.count(name) == 0) throw missing_tensor(name, file.tensors);
    return file.tensors.at(name);
  };
  Config config;
  config.vocabulary = tensor("wte").rows;
  config.width = tensor("wte").columns;
  config.context = tensor("wpe").rows;
  config.mlp_width = tensor("layer0.mlp_fc1").rows;
  config.tied_head = file.tensors.count("lm_head") == 0;
  while (file.tensors.count(message("layer", config.layers, ".attn_wq")) != 0) ++config.layers;

  const auto cross_check = [](const char* name, std::optional<int> said, int found) {
    if (said.value_or(found) == found) return;
    throw ModelError(message("the settings give ", name, " as ", *said, ", but the tensors have ", found));
  };
  cross_check("the layers", file.layers, config.layers);
  cross_check("the width", file.width, config.width);
  cross_check("the context", file.context, config.context);
  const bool counts_characters_alone =
      file.vocabulary == config.vocabulary - 1 || file.vocabulary == config.vocabulary - 2;
  if (!counts_characters_alone) cross_check("the vocabulary's size", file.vocabulary, config.vocabulary);
  return config;
}

/// A list with more tokens of several characters than this is no character vocabulary.
inline constexpr std::size_t most_special_tokens = 4;

struct Specials {
  std::optional<int> start, end;
};

/// Clears the text of tokens such as "<BOS>", "[eos]" and "<pad>", and says which start and end a sample.
inline Specials take_specials(std::vector<std::string>& tokens) {
  std::vector<int> ids;
  for (std::size_t id = 0; id < tokens.size(); ++id) {
    if (decode_utf8(tokens[id]).size() > 1) ids.push_back(static_cast<int>(id));
  }
  Specials specials;
  if (ids.size() > most_special_tokens) return specials;
  for (const int id : ids) {
    const std::string text = std::exchange(tokens[id], "");
    if (ids.size() == 1 || text == "<s>" || has_word(text, {"bos", "sos", "start"})) {
      specials.start = id;
    } else if (text == "</s>" || has_word(text, {"eos", "end"})) {
      specials.end = id;
    }
  }
  return specials;
}

/// Sets the model's tokenizer and its start and end tokens.
inline void resolve_tokens(Model& model, const Checkpoint& file, const LoadOptions& options) {
  Config& config = model.config;
  std::vector<std::string> tokens = file.tokens.value_or(std::vector<std::string>{});
  const Specials specials = take_specials(tokens);
  if (options.vocabulary) {
    tokens = split_characters(*options.vocabulary);
  } else if (!file.tokens) {
    if (config.vocabulary != 27 && config.vocabulary != 28) {
      throw ModelError(message("the file has no vocabulary for its ", config.vocabulary,
                               " tokens; give the characters in order with LoadOptions::vocabulary"));
    }
    tokens = split_characters("abcdefghijklmnopqrstuvwxyz");
    model.assumptions.emplace_back("the characters a to z (LoadOptions::vocabulary)");
  }
  const auto first_of = [](std::optional<int> a, std::optional<int> b, std::optional<int> c) {
    return a ? a : b ? b : c;
  };
  const auto start = first_of(options.start_token, specials.start, file.start_token);
  const auto end = first_of(options.end_token, specials.end, file.end_token);

  // A list that is one short lacks the start token. One that is two short lacks the end token as well.
  const auto listed = static_cast<int>(tokens.size());
  const int missing = config.vocabulary - listed;
  if (missing < 0 || missing > 2) {
    throw ModelError(message("the vocabulary has ", listed, " entries, but wte has ", config.vocabulary,
                             " rows; give the characters with LoadOptions::vocabulary"));
  }
  if (missing == 0 && !start)
    throw ModelError("the vocabulary has no <BOS>; give the start token's id with LoadOptions::start_token");
  config.start_token = start.value_or(missing == 1 ? listed : 0);
  config.end_token =
      end.value_or(missing == 2 ? (config.start_token == listed ? listed + 1 : 1) : config.start_token);
  if (missing == 2 && !(start && end)) {
    model.assumptions.push_back(message("start token ", config.start_token, " and end token ",
                                        config.end_token,
                                        " (LoadOptions::start_token, LoadOptions::end_token)"));
  } else if (missing == 1 && !start) {
    model.assumptions.push_back(
        message("start token ", config.start_token, ", the last (LoadOptions::start_token)"));
  }
  std::vector<int> gaps{config.start_token, config.end_token};
  gaps.resize(missing);
  std::sort(gaps.begin(), gaps.end());
  for (const int id : gaps)
    tokens.insert(tokens.begin() + std::clamp(id, 0, static_cast<int>(tokens.size())), "");
  model.tokenizer = Tokenizer(std::move(tokens));
}

/// Throws an OptionError for a number in `options` that no model of this shape can have.
inline void check_options(const LoadOptions& options, const Config& config) {
  if (options.heads && (*options.heads < 1 || config.width % *options.heads != 0)) {
    throw OptionError(message("LoadOptions::heads is ", *options.heads,
                              ", but must be a number from 1 that divides the width of ", config.width));
  }
  const auto check_id = [&](const char* option, int id) {
    if (id < -1 || id >= config.vocabulary)
      throw OptionError(
          message(option, " is ", id, ", but the model's ids are 0 to ", config.vocabulary - 1));
  };
  check_id("LoadOptions::start_token", options.start_token.value_or(0));
  check_id("LoadOptions::end_token", options.end_token.value_or(0));
}

inline Model resolve(Checkpoint file, const LoadOptions& options) {
  Model model;
  Config& config = model.config = file.config ? *file.config : shape_of(file);
  model.assumptions = file.assumptions;
  if (config.tied_head && !file.config)
    model.assumptions.emplace_back("a head tied to wte, as there is no lm_head");
  check_options(options, config);
  try {
    resolve_tokens(model, file, options);
  } catch (const Error& error) {
    if (!options.vocabulary) throw;
    throw OptionError(message("LoadOptions::vocabulary does not suit the model: ", error.what()));
  }

  const auto choose = [&](auto given, auto stored, auto guess, const std::string& assumption) {
    if (!given && !stored) model.assumptions.push_back(assumption);
    return given.value_or(stored.value_or(guess));
  };
  // microgpt.py's early revisions put the start token first and squared their ReLU. The very first, with a
  // tied head and an end token of its own, also had no norm after the embedding.
  const Activation activation = config.start_token == 0 ? Activation::relu2 : Activation::relu;
  const bool norm = !config.tied_head || config.end_token == config.start_token;
  config.heads = choose(options.heads, file.heads, 4, "4 heads (LoadOptions::heads)");
  config.activation = choose(options.activation, file.activation, activation,
                             message("the activation ", name(activation), " (LoadOptions::activation)"));
  config.embedding_norm =
      choose(options.embedding_norm, file.embedding_norm, norm,
             message(norm ? "a" : "no", " norm after the embedding (LoadOptions::embedding_norm)"));
  if (config.heads > 0 && config.width % config.heads != 0) {
    throw ModelError(message(config.heads, " heads do not divide the width of ", config.width,
                             "; give the right number with LoadOptions::heads"));
  }
  validate(config);
  model.weights = assemble_weights(config, std::move(file.tensors));
  return model;
}

}  // namespace microgpt::detail
