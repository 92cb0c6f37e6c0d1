// The decoder of a tokenizer.json. A stream must never take back what it has shown, so a step is accepted
// only where it can be applied to each token alone, or to the start of the text.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/io/json.hpp"
#include "microgpt_cuda/io/tokenizer/step.hpp"
#include "microgpt_cuda/model/bpe/byte_alphabet.hpp"
#include "microgpt_cuda/model/bpe/normalizer.hpp"
#include "microgpt_cuda/model/strings.hpp"
#include "microgpt_cuda/model/tokenizer.hpp"

namespace microgpt::detail::tokenizer_files {

/// How tokens read as text.
class Decoder {
 public:
  /// What no decoder at all does, which is to put a space between tokens.
  static Decoder with_spaces() {
    Decoder decoder;
    decoder.opens_differently_ = true;
    decoder.steps_.emplace_back(
        [](std::string& token, bool opening) { token.insert(0, opening ? "" : " "); });
    return decoder;
  }

  void add(const Step& step) {
    if (step.type == "Fuse") {
      if (joined_by_.empty()) joined_by_ = "Fuse";
      return;
    }
    if (!closed_by_.empty()) step.refuse(" after " + closed_by_);
    if (step.type == "ByteLevel" || step.type == "ByteFallback") {
      add_bytes(step);
    } else if (step.type == "Replace") {
      add_replace(step);
    } else if (step.type == "Metaspace") {
      add_metaspace(step);
    } else if (step.type == "Strip") {
      add_strip(step);
    } else if (step.type == "BPEDecoder") {
      add_word_ends(step);
    } else {
      step.refuse();
    }
  }

  /// `tokens` has each id's token, or null for one that is special or unused.
  Spelling spell(const std::vector<const std::string*>& tokens) const {
    Spelling spelling = options_;
    spelling.tokens.resize(tokens.size());
    if (opens_differently_) spelling.opening_tokens.resize(tokens.size());
    if (!word_end_.empty()) spelling.ends_word.resize(tokens.size());
    for (std::size_t id = 0; id < tokens.size(); ++id) {
      if (tokens[id] == nullptr) continue;
      spelling.tokens[id] = read(*tokens[id], false);
      if (opens_differently_) spelling.opening_tokens[id] = read(*tokens[id], true);
      if (!word_end_.empty()) spelling.ends_word[id] = ends_with(*tokens[id], word_end_);
    }
    return spelling;
  }

 private:
  /// `opening` is whether the token is the first of its text.
  std::string read(std::string token, bool opening) const {
    const std::size_t most = 16 * (token.size() + 1);
    for (const auto& step : steps_) {
      step(token, opening);
      if (token.size() > most) refuse("a decoder that makes a token more than 16 times as long");
    }
    return token;
  }

  static bool is_byte_token(const std::string& token) {
    return token.size() == 6 && starts_with(token, "<0x") && token[5] == '>' &&
           token.find_first_not_of("0123456789ABCDEFabcdef", 3) == 5;
  }

  void require_apart(const Step& step) const {
    if (!joined_by_.empty()) step.refuse(" after " + joined_by_);
    if (options_.replaces_each_byte) step.refuse(" after ByteFallback");
  }

  /// Refuses to look for what could lie across two tokens that the library has joined by now.
  void require_within_tokens(const Step& step, const char* key, std::string_view literal) const {
    if (joined_by_.empty() && !options_.replaces_each_byte) return;
    if (joined_by_ == "ByteLevel" ? literal.size() == 1 : is_one_character(literal)) return;
    step.refuse_option(key, " after " + (joined_by_.empty() ? "ByteFallback" : joined_by_));
  }

  void add_bytes(const Step& step) {
    require_apart(step);
    if (step.type == "ByteLevel") {
      joined_by_ = step.type;
      steps_.emplace_back([](std::string& token, bool) { token = byte_alphabet.read(token); });
    } else {
      options_.replaces_each_byte = true;
      steps_.emplace_back([](std::string& token, bool) {
        if (is_byte_token(token)) token.assign(1, static_cast<char>(std::stoi(token.substr(3), nullptr, 16)));
      });
    }
  }

  void add_replace(const Step& step) {
    const Normalizer::Replace replace{step.pattern(), step.short_text("content")};
    require_within_tokens(step, "pattern", replace.pattern.literal());
    steps_.emplace_back([replace](std::string& token, bool) { token = replace(token); });
  }

  void add_metaspace(const Step& step) {
    const PreTokenizer::MarkSpaces marking = step.metaspace();
    require_within_tokens(step, "replacement", marking.mark);
    const bool drops = marking.prefix != PreTokenizer::MarkSpaces::Prefix::never;  // the first token's marks
    if (drops && !joined_by_.empty()) step.refuse(" after " + joined_by_);
    opens_differently_ = opens_differently_ || drops;
    steps_.emplace_back([mark = marking.mark, drops](std::string& token, bool opening) {
      token = replace_all(token, mark, opening && drops ? "" : " ");
    });
  }

  void add_strip(const Step& step) {
    const std::string content = step.character("content");
    const int start = field_or(step.options, "start", 0);
    const int stop = field_or(step.options, "stop", 0);
    if (!joined_by_.empty()) {
      if (stop != 0) step.refuse_option("stop", " after " + joined_by_);
      options_.stripped = {content, start};
      closed_by_ = joined_by_ + " and Strip";
      return;
    }
    require_apart(step);
    steps_.emplace_back([=](std::string& token, bool) {
      std::string_view rest = token;
      for (int i = 0; i < start && starts_with(rest, content); ++i) rest.remove_prefix(content.size());
      for (int i = 0; i < stop && ends_with(rest, content); ++i) rest.remove_suffix(content.size());
      token = std::string(rest);
    });
  }

  void add_word_ends(const Step& step) {
    if (!steps_.empty() || !joined_by_.empty()) step.refuse(" after another step");
    word_end_ = step.short_text("suffix");
    if (word_end_.empty()) step.refuse_option("suffix");
    closed_by_ = step.type;
    steps_.emplace_back(
        [end = word_end_](std::string& token, bool) { token = replace_all(token, end, " "); });
  }

  std::vector<std::function<void(std::string& token, bool opening)>> steps_;
  Spelling options_;  // with no tokens
  bool opens_differently_ = false;
  std::string word_end_;
  std::string joined_by_;  // the step from which on the library has the whole text as one token
  std::string closed_by_;  // the step that the stream applies, which no other can follow
};

inline Decoder read_decoder(const Json& root) {
  if (field(root, "decoder").is_null()) return Decoder::with_spaces();
  Decoder decoder;
  for (const Step& step : steps_of(root, "decoder", "decoders")) decoder.add(step);
  return decoder;
}

}  // namespace microgpt::detail::tokenizer_files
