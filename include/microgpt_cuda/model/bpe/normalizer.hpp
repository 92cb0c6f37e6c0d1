// The first stage of encoding, which respells a text. The steps have the tokenizers library's names.
#pragma once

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

  /// `given` is UTF-8.
  std::string operator()(std::string_view given) const {
    constexpr std::size_t most_growth = 64;  // or a few steps could ask for all the memory there is
    std::string text(given);
    for (const Step& step : steps) {
      text = std::visit([&](const auto& apply) { return apply(text); }, step);
      if (text.size() > most_growth * (given.size() + 1)) {
        throw ArgumentError(message("the tokenizer's normalizer makes the text more than ", most_growth,
                                    " times as long; give ids"));
      }
    }
    return text;
  }
};

}  // namespace microgpt::detail
