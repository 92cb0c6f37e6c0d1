// The first stage of encoding, which respells a text. The steps have the tokenizers library's names.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/model/bpe/byte_alphabet.hpp"
#include "microgpt_cuda/model/bpe/normal_form.hpp"
#include "microgpt_cuda/model/bpe/pattern.hpp"
#include "microgpt_cuda/model/bpe/unicode.hpp"
#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt::detail {

struct Normalizer {
  struct Prepend {
    std::string prefix;

    std::string operator()(std::string_view text) const {
      return text.empty() ? "" : prefix + std::string(text);
    }
  };

  struct Replace {
    Pattern pattern;
    std::string content;

    std::string operator()(std::string_view text) const { return pattern.replace(text, content); }
  };

  struct Strip {
    bool left;
    bool right;

    std::string operator()(std::string_view text) const {
      if (left) text.remove_prefix(unicode::skip_spaces(text, 0));
      return std::string(right ? unicode::without_last_spaces(text) : text);
    }
  };

  struct Lowercase {
    std::string operator()(std::string_view text) const {
      std::string result;
      for (const char32_t point : decode_utf8(text)) unicode::append_lowercase(result, point);
      return result;
    }
  };

  struct ByteLevel {
    std::string operator()(std::string_view text) const { return byte_alphabet.spell(text); }
  };

  using Step = std::variant<NormalForm, Prepend, Replace, Strip, Lowercase, ByteLevel>;
  std::vector<Step> steps;

  struct Result {
    std::string text;
    std::size_t opening;  ///< how many of its bytes come from the first character that was given
  };

  /// `given` is UTF-8.
  Result operator()(std::string_view given) const {
    if (given.empty()) return {"", 0};
    constexpr std::size_t most_growth = 64;  // or a few steps could ask for all the memory there is
    Result result{std::string(given), character_at(given, 0).size};
    for (const Step& step : steps) {
      result = std::visit(
          [&](const auto& apply) { return Result{apply(result.text), opening_after(apply, result)}; }, step);
      result.opening = whole_characters(result.text, result.opening);
      if (result.text.size() > most_growth * given.size()) {
        throw ArgumentError(message("the tokenizer's normalizer makes the text more than ", most_growth,
                                    " times as long; give ids"));
      }
    }
    return result;
  }

 private:
  template <class AnyStep>
  static std::size_t opening_after(const AnyStep& step, const Result& before) {
    return step(std::string_view(before.text).substr(0, before.opening)).size();
  }

  static std::size_t opening_after(const Strip& step, const Result& before) {
    return before.opening - std::min(before.opening, step.left ? unicode::skip_spaces(before.text, 0) : 0);
  }

  /// The library has a replacement come from the last character of its match.
  static std::size_t opening_after(const Replace& step, const Result& before) {
    std::size_t opening = 0;
    step.pattern.scan(before.text, [&](std::size_t start, std::size_t end, bool is_match) {
      if (!is_match) opening += std::clamp(before.opening, start, end) - start;
      if (is_match && end <= before.opening) opening += step.content.size();
    });
    return opening;
  }

  /// `size` within `text`, and on to the end of a character, as where the first has composed with the second.
  static std::size_t whole_characters(std::string_view text, std::size_t size) {
    while (size < text.size() && (text[size] & 0xC0) == 0x80) ++size;
    return std::min(size, text.size());
  }
};

}  // namespace microgpt::detail
