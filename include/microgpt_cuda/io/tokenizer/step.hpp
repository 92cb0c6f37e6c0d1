// What the four stages of a tokenizer.json share: each is one step, or a Sequence of them.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/io/json.hpp"
#include "microgpt_cuda/io/tokenizer/fields.hpp"
#include "microgpt_cuda/model/bpe/pattern.hpp"
#include "microgpt_cuda/model/bpe/pre_tokenizer.hpp"
#include "microgpt_cuda/model/bpe/regex.hpp"

namespace microgpt::detail::tokenizer_files {

/// An option's value for a message. A pattern is an object that holds its text.
inline std::string in_brief(const Json& value) {
  if (value.is_object() && value.size() == 1) return in_brief(value.front());
  if (value.is_string()) return '"' + printable(value.get<std::string>()) + '"';
  return value.is_number() ? message(value.get<double>()) : message("as this ", value.type_name());
}

struct Step {
  const Json& options;
  std::string stage;
  std::string type;

  /// `when` is what makes it unsupported, such as " after Fuse".
  [[noreturn]] void refuse(const std::string& when = "") const {
    tokenizer_files::refuse(message("the ", stage, " ", quote(type), when));
  }

  [[noreturn]] void refuse_option(const char* key, const std::string& when = "") const {
    refuse(message(" with ", key, " ", in_brief(field(options, key)), when));
  }

  /// An option that is written into a text, perhaps for each of its characters.
  std::string short_text(const char* key) const {
    auto text = field_or<std::string>(options, key, "");
    refuse_above(text.size(), 16, ("a " + type).c_str(), "bytes");
    return text;
  }

  std::string character(const char* key) const {
    auto text = field_or<std::string>(options, key, "");
    if (!is_one_character(text)) refuse_option(key);
    return text;
  }

  Pattern pattern() const {
    const Json& pattern = field(options, "pattern");
    if (pattern.contains("Regex")) return RegexReader::read(field_or<std::string>(pattern, "Regex", ""));
    auto literal = field_or<std::string>(pattern, "String", "");
    if (literal.empty()) refuse_option("pattern");
    refuse_above(literal.size(), 1024, "a pattern", "bytes");
    return Pattern(std::move(literal));
  }

  /// Of a Metaspace step, which is both a pre-tokenizer and a decoder.
  PreTokenizer::MarkSpaces metaspace() const {
    using Prefix = PreTokenizer::MarkSpaces::Prefix;
    const std::string mark = character("replacement");
    const auto scheme = field_or<std::string>(options, "prepend_scheme", "always");
    if (scheme == "never" || !field_or(options, "add_prefix_space", true)) return {mark, Prefix::never};
    if (scheme == "first") return {mark, Prefix::first};
    if (scheme == "always") return {mark, Prefix::always};
    refuse_option("prepend_scheme");
  }
};

inline void add_steps(const Json& json, const std::string& stage, const char* list,
                      std::vector<Step>& steps) {
  auto type = as<std::string>(entry(json, "type", "the " + stage), "the type of the " + stage);
  if (type == "Sequence") {
    for (const Json& inner : as_list(entry(json, list, "a Sequence"), quote(list)))
      add_steps(inner, stage, list, steps);
  } else {
    steps.push_back({json, stage, std::move(type)});
    refuse_above(steps.size(), 64, "a Sequence", "steps");
  }
}

/// The steps of one stage of `root`, with each Sequence opened. `list` is the key under which one has its
/// steps.
inline std::vector<Step> steps_of(const Json& root, const char* stage, const char* list) {
  std::vector<Step> steps;
  if (!field(root, stage).is_null()) add_steps(field(root, stage), stage, list, steps);
  return steps;
}

}  // namespace microgpt::detail::tokenizer_files
