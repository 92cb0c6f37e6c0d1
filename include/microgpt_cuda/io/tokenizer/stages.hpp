// The normalizer, pre-tokenizer and post-processor of a tokenizer.json.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/io/json.hpp"
#include "microgpt_cuda/io/tokenizer/fields.hpp"
#include "microgpt_cuda/io/tokenizer/parts.hpp"
#include "microgpt_cuda/io/tokenizer/step.hpp"
#include "microgpt_cuda/model/bpe/normalizer.hpp"
#include "microgpt_cuda/model/bpe/pre_tokenizer.hpp"
#include "microgpt_cuda/model/bpe/regex.hpp"
#include "microgpt_cuda/model/tokenizer.hpp"

namespace microgpt::detail::tokenizer_files {

inline Normalizer::Step read_normalizer_step(const Step& step) {
  constexpr NormalForm forms[] = {{true, false}, {true, true}, {false, false}, {false, true}};
  for (const NormalForm form : forms) {
    if (step.type == form.name()) return form;
  }
  if (step.type == "Prepend") return Normalizer::Prepend{step.short_text("prepend")};
  if (step.type == "Replace") return Normalizer::Replace{step.pattern(), step.short_text("content")};
  if (step.type == "StripAccents") return Normalizer::Replace{Pattern(unicode::accent), ""};
  if (step.type == "Lowercase") return Normalizer::Lowercase{};
  if (step.type == "ByteLevel") return Normalizer::ByteLevel{};
  if (step.type != "Strip") step.refuse();
  return Normalizer::Strip{field_or(step.options, "strip_left", true),
                           field_or(step.options, "strip_right", true)};
}

inline Normalizer read_normalizer(const Json& root) {
  Normalizer normalizer;
  for (const Step& step : steps_of(root, "normalizer", "normalizers"))
    normalizer.steps.push_back(read_normalizer_step(step));
  return normalizer;
}

using Behavior = PreTokenizer::Split::Behavior;

inline Behavior read_behavior(const Step& step) {
  const auto name = field_or<std::string>(step.options, "behavior", "Isolated");
  if (name == "Removed") return Behavior::removed;
  if (name == "Isolated") return Behavior::isolated;
  if (name == "Contiguous") return Behavior::contiguous;
  if (name == "MergedWithPrevious") return Behavior::merged_with_previous;
  if (name == "MergedWithNext") return Behavior::merged_with_next;
  step.refuse_option("behavior");
}

/// The library's pre-tokenizers, in terms of our three.
inline std::vector<PreTokenizer::Step> read_pre_tokenizer_step(const Step& step) {
  using Split = PreTokenizer::Split;
  const auto is_on = [&](const char* key, bool otherwise) { return field_or(step.options, key, otherwise); };
  const Split at_spaces{Pattern(unicode::space), Behavior::removed};
  if (step.type == "Split") return {Split{step.pattern(), read_behavior(step), is_on("invert", false)}};
  if (step.type == "Punctuation") return {Split{Pattern(unicode::punctuation), read_behavior(step)}};
  if (step.type == "CharDelimiterSplit")
    return {Split{Pattern(step.character("delimiter")), Behavior::removed}};
  if (step.type == "WhitespaceSplit") return {at_spaces};
  if (step.type == "Whitespace") return {at_spaces, Split{Pattern(unicode::word), Behavior::contiguous}};
  if (step.type == "BertPreTokenizer") return {at_spaces, Split{Pattern(unicode::punctuation)}};
  if (step.type == "Digits") {
    return {Split{Pattern(unicode::digit),
                  is_on("individual_digits", false) ? Behavior::isolated : Behavior::contiguous}};
  }
  if (step.type == "Metaspace") {
    const PreTokenizer::MarkSpaces marking = step.metaspace();
    if (!is_on("split", true)) return {marking};
    return {marking, Split{Pattern(marking.mark), Behavior::merged_with_next}};
  }
  if (step.type != "ByteLevel") step.refuse();
  constexpr const char* gpt2 =
      R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
  std::vector<PreTokenizer::Step> steps;
  steps.reserve(3);  // or GCC 13 warns of an overflow that cannot happen
  if (is_on("add_prefix_space", true))
    steps.emplace_back(PreTokenizer::MarkSpaces{" ", PreTokenizer::MarkSpaces::Prefix::always});
  if (is_on("use_regex", true)) steps.emplace_back(Split{RegexReader::read(gpt2)});
  steps.emplace_back(PreTokenizer::SpellBytes{});
  return steps;
}

inline PreTokenizer read_pre_tokenizer(const Json& root) {
  PreTokenizer result;
  int respellings = 0;  // each can double the text
  for (const Step& step : steps_of(root, "pre_tokenizer", "pretokenizers")) {
    if (step.type == "ByteLevel" || step.type == "Metaspace")
      refuse_above(++respellings, 2, "a pre_tokenizer", "ByteLevel or Metaspace steps");
    for (PreTokenizer::Step& part : read_pre_tokenizer_step(step)) result.steps.push_back(std::move(part));
  }
  return result;
}

/// Reads the three stages that change a text, from a tokenizer.json or a description in that form.
inline void read_text_stages(const Json& root, Parts& parts) {
  parts.normalizer = read_normalizer(root);
  parts.pre_tokenizer = read_pre_tokenizer(root);
  parts.decoder = read_decoder(root);
}

inline Frame read_template(const Step& step) {
  Frame frame;
  int texts = 0;
  for (const Json& item : as_list(field(step.options, "single"), "the template 'single'")) {
    if (item.contains("Sequence")) {
      ++texts;
      continue;
    }
    const auto name = field_or<std::string>(entry(item, "SpecialToken", "an item of the template"), "id", "");
    const Json& token = entry(field(step.options, "special_tokens"), name, "'special_tokens'");
    for (const Json& id : as_list(field(token, "ids"), "the ids of " + quote(name))) {
      (texts == 0 ? frame.before : frame.after).push_back(as<int>(id, "an id of " + quote(name)));
      refuse_above(frame.before.size() + frame.after.size(), 256, "a template", "tokens");
    }
  }
  if (texts != 1) step.refuse_option("single");
  return frame;
}

inline Frame read_frame(const Step& step) {
  if (step.type == "TemplateProcessing") return read_template(step);
  if (step.type != "RobertaProcessing" && step.type != "BertProcessing") step.refuse();
  const auto id = [&](const char* key) {
    const Json::array_t& pair = as_list(field(step.options, key), quote(key));
    if (pair.size() != 2) step.refuse_option(key);
    return as<int>(pair[1], "the id of " + quote(key));
  };
  return {{id("cls")}, {id("sep")}};
}

inline Frame read_post_processor(const Json& root) {
  Frame frame;
  std::string framed_by;
  for (const Step& step : steps_of(root, "post_processor", "processors")) {
    if (step.type == "ByteLevel") continue;  // it changes offsets only
    // The library would take the first one's tokens for further texts.
    if (!framed_by.empty()) step.refuse(" after " + framed_by);
    frame = read_frame(step);
    framed_by = step.type;
  }
  return frame;
}

}  // namespace microgpt::detail::tokenizer_files
