// The normalizer, pre-tokenizer, post-processor and decoder of a tokenizer.json.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/io/json.hpp"
#include "microgpt_cuda/io/tokenizer/fields.hpp"
#include "microgpt_cuda/io/tokenizer/parts.hpp"
#include "microgpt_cuda/model/bpe/pipeline.hpp"
#include "microgpt_cuda/model/bpe/split.hpp"

namespace microgpt::detail::tokenizer_files {

/// An option's value for a message. A pattern is an object that holds its text.
inline std::string in_brief(const Json& value) {
  if (value.is_object() && value.size() == 1) return in_brief(value.front());
  if (value.is_string()) return '"' + printable(value.get<std::string>()) + '"';
  return value.is_number() ? message(value.get<double>()) : message("as this ", value.type_name());
}

/// The steps of one stage, with each Sequence opened. A reader takes those that it knows, in the order that
/// it can apply them, and `finish` refuses the rest.
class Steps {
 public:
  /// `list` is the key under which a Sequence of this stage has its steps.
  Steps(const Json& root, const char* stage, const char* list) : stage_(stage), list_(list) {
    if (!field(root, stage).is_null()) add(field(root, stage));
  }

  /// The next step if it is of this type, or else null.
  const Json* take(const char* type) {
    return next_ < steps_.size() && type_of(*steps_[next_]) == type ? steps_[next_++] : nullptr;
  }

  /// Refuses the step just taken unless its option `key` is `value`.
  void require(const char* key, const Json& value) const {
    if (field(*steps_[next_ - 1], key) != value) refuse_option(key);
  }

  [[noreturn]] void refuse_option(const char* key) const {
    const Json& step = *steps_[next_ - 1];
    refuse(message("the ", stage_, " ", type_of(step), " with ", key, " ", in_brief(field(step, key))));
  }

  void finish() const {
    if (next_ == steps_.size()) return;
    const std::string after = next_ > 0 ? " after " + type_of(*steps_[next_ - 1]) : "";
    refuse("the " + stage_ + " " + quote(type_of(*steps_[next_])) + after);
  }

 private:
  std::string type_of(const Json& step) const {
    return as<std::string>(entry(step, "type", "the " + stage_), "the type of the " + stage_);
  }

  void add(const Json& step) {
    if (type_of(step) != "Sequence") return steps_.push_back(&step);
    for (const Json& inner : as_list(entry(step, list_, "a Sequence"), quote(list_))) add(inner);
  }

  std::string stage_;
  std::string list_;
  std::vector<const Json*> steps_;
  std::size_t next_ = 0;
};

inline Json literal_pattern(std::string_view text) {
  Json pattern;
  pattern["String"] = text;
  return pattern;
}

inline Normalizer read_normalizer(const Json& root) {
  Steps steps(root, "normalizer", "normalizers");
  Normalizer normalizer;
  const Json* prepend = steps.take("Prepend");
  if (prepend != nullptr) normalizer.prefix = field_or<std::string>(*prepend, "prepend", "");
  refuse_above(normalizer.prefix.size(), 16, "a Prepend", "bytes");
  if (steps.take("Replace") != nullptr) {
    steps.require("pattern", literal_pattern(" "));
    steps.require("content", split::space_mark);
    normalizer.space = split::space_mark;
    normalizer.prefix = replace_all(normalizer.prefix, " ", normalizer.space);
  }
  steps.finish();
  return normalizer;
}

inline split::Rule read_split(const Json& step, const Steps& steps) {
  // These patterns match every character, so keeping only the matches is the same as isolating them.
  steps.require("behavior", field_or(step, "invert", false) ? "Removed" : "Isolated");
  const auto tiktoken = [](const std::string& numbers) {
    return R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)" + numbers +
           R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  };
  const auto pattern = field_or<std::string>(field(step, "pattern"), "Regex", "");
  if (pattern == tiktoken(R"(\p{N}{1,3})")) return split::tiktoken<3>;
  if (pattern == tiktoken(R"(\p{N})")) return split::tiktoken<1>;
  if (pattern == R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)") {
    return split::gpt2;
  }
  steps.refuse_option("pattern");
}

/// Where a Metaspace step puts a space mark before the text.
inline PreTokenizer::Prefix read_metaspace(const Json& step, const Steps& steps) {
  steps.require("replacement", split::space_mark);
  const auto scheme = field_or<std::string>(step, "prepend_scheme", "always");
  if (scheme == "never" || !field_or(step, "add_prefix_space", true)) return PreTokenizer::Prefix::never;
  if (scheme == "first") return PreTokenizer::Prefix::first;
  if (scheme == "always") return PreTokenizer::Prefix::always;
  steps.refuse_option("prepend_scheme");
}

inline PreTokenizer byte_level_pre_tokenizer(bool add_prefix_space, bool use_regex) {
  PreTokenizer result;
  result.byte_level = true;
  if (add_prefix_space) result.prefix = PreTokenizer::Prefix::always;
  if (use_regex) result.inner_rule = split::gpt2;
  return result;
}

inline PreTokenizer read_pre_tokenizer(const Json& root) {
  Steps steps(root, "pre_tokenizer", "pretokenizers");
  split::Rule outer_rule = split::nowhere;
  if (const Json* digits = steps.take("Digits")) {
    outer_rule = field_or(*digits, "individual_digits", false) ? split::digits<true> : split::digits<false>;
  } else if (const Json* pattern = steps.take("Split")) {
    outer_rule = read_split(*pattern, steps);
  }
  PreTokenizer result;
  if (const Json* bytes = steps.take("ByteLevel")) {
    result = byte_level_pre_tokenizer(field_or(*bytes, "add_prefix_space", true),
                                      field_or(*bytes, "use_regex", true));
  } else if (const Json* metaspace = steps.take("Metaspace")) {
    result.space = split::space_mark;
    result.prefix = read_metaspace(*metaspace, steps);
    if (field_or(*metaspace, "split", true)) result.inner_rule = split::before_space_marks;
  }
  steps.finish();
  result.outer_rule = outer_rule;
  return result;
}

inline Frame read_template(const Json& step, const Steps& steps) {
  Frame frame;
  int texts = 0;
  for (const Json& item : as_list(field(step, "single"), "the template 'single'")) {
    if (item.contains("Sequence")) {
      ++texts;
      continue;
    }
    const auto name = field_or<std::string>(entry(item, "SpecialToken", "an item of the template"), "id", "");
    const Json& token = entry(field(step, "special_tokens"), name, "'special_tokens'");
    for (const Json& id : as_list(field(token, "ids"), "the ids of " + quote(name))) {
      (texts == 0 ? frame.before : frame.after).push_back(as<int>(id, "an id of " + quote(name)));
      refuse_above(frame.before.size() + frame.after.size(), 256, "a template", "tokens");
    }
  }
  if (texts != 1) steps.refuse_option("single");
  return frame;
}

inline Frame read_post_processor(const Json& root) {
  Steps steps(root, "post_processor", "processors");
  Frame frame;
  steps.take("ByteLevel");  // it changes offsets only
  if (const Json* step = steps.take("TemplateProcessing")) {
    frame = read_template(*step, steps);
  } else if (const Json* roberta = steps.take("RobertaProcessing")) {
    const auto id = [&](const char* key) {
      const Json::array_t& pair = as_list(field(*roberta, key), quote(key));
      if (pair.size() != 2) steps.refuse_option(key);
      return as<int>(pair[1], "the id of " + quote(key));
    };
    frame = {{id("cls")}, {id("sep")}};
  }
  steps.take("ByteLevel");
  steps.finish();
  return frame;
}

inline Decoder read_decoder(const Json& root) {
  Steps steps(root, "decoder", "decoders");
  Decoder decoder;
  decoder.joins_with_spaces = field(root, "decoder").is_null();
  decoder.byte_level = steps.take("ByteLevel") != nullptr;
  if (decoder.byte_level) steps.finish();
  if (const Json* metaspace = steps.take("Metaspace")) {
    decoder.reads_space_marks = true;
    decoder.drops_opening_marks = read_metaspace(*metaspace, steps) != PreTokenizer::Prefix::never;
  } else if (steps.take("Replace") != nullptr) {
    steps.require("pattern", literal_pattern(split::space_mark));
    steps.require("content", " ");
    decoder.reads_space_marks = true;
  }
  decoder.byte_fallback = steps.take("ByteFallback") != nullptr;
  // Without a Fuse before it, Strip would strip every token.
  if (steps.take("Fuse") != nullptr && !decoder.drops_opening_marks && steps.take("Strip") != nullptr) {
    steps.require("content", " ");
    steps.require("start", 1);
    steps.require("stop", 0);
    decoder.drops_opening_space = true;
  }
  steps.finish();
  return decoder;
}

}  // namespace microgpt::detail::tokenizer_files
