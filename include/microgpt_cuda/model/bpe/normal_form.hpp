// Unicode's four normal forms. The target microgpt_cuda::unicode defines MICROGPT_UTF8PROC and links
// utf8proc, which does the work. Without it, only text that is plainly in the form already gets through.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#ifdef MICROGPT_UTF8PROC
#include <utf8proc.h>
#endif

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/model/bpe/unicode.hpp"
#include "microgpt_cuda/model/utf8.hpp"

namespace microgpt::detail {

inline constexpr const char* how_to_normalize =
    "link microgpt_cuda::unicode, or compile with -DMICROGPT_UTF8PROC and link -lutf8proc";

struct NormalForm {
  bool composes;
  bool compatibility;

  /// Whether this program can normalize any text.
  static bool is_available();

  std::string name() const { return message("NF", compatibility ? "K" : "", composes ? "C" : "D"); }

  /// utf8proc sees only the characters that may change. That is quick, and it leaves alone the characters
  /// that the tokenizers library, with its older Unicode, does not know.
  std::string operator()(std::string_view text) const {
    const unsigned changing =
        unicode::combining | (composes ? 0U : unicode::composed) | (compatibility ? unicode::compatible : 0U);
    const auto may_change = [&](std::size_t at) {
      const char32_t point = character_at(text, at).point;
      return point >= 0x80 && unicode::is(point, changing);
    };
    std::string result;
    std::size_t done = 0;
    for (std::size_t at = 0; at < text.size();) {
      std::size_t start = at;
      while (at < text.size() && may_change(at)) at += character_at(text, at).size;
      if (at == start) {
        at += character_at(text, at).size;
        continue;
      }
      if (start > 0 && unicode::is(character_before(text, start).point, unicode::base))
        start -= character_before(text, start).size;
      result += text.substr(done, start - done);
      append_normalized(result, text.substr(start, at - start));
      done = at;
    }
    return result.append(text.substr(done));
  }

 private:
  void append_normalized(std::string& result, std::string_view text) const;
};

#ifdef MICROGPT_UTF8PROC

inline bool NormalForm::is_available() { return true; }

// utf8proc_map does all this too, but sorts a run of marks in quadratic time.
inline void NormalForm::append_normalized(std::string& result, std::string_view text) const {
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_STABLE | (composes ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
                                     (compatibility ? UTF8PROC_COMPAT : 0));
  std::vector<utf8proc_int32_t> points;
  for (const char32_t point : decode_utf8(text)) {
    constexpr int most_parts = 18;  // of U+FDFA; Unicode promises that none will have more
    utf8proc_int32_t parts[most_parts];
    const auto count = utf8proc_decompose_char(point, parts, most_parts, options, nullptr);
    points.insert(points.end(), parts, parts + count);
  }

  const auto rank = [](utf8proc_int32_t point) { return utf8proc_get_property(point)->combining_class; };
  const auto is_mark = [&](utf8proc_int32_t point) { return rank(point) != 0; };
  for (auto end = points.begin(); end != points.end();) {
    const auto first = std::find_if(end, points.end(), is_mark);
    end = std::find_if_not(first, points.end(), is_mark);
    std::stable_sort(first, end, [&](auto left, auto right) { return rank(left) < rank(right); });
  }

  points.resize(utf8proc_normalize_utf32(points.data(), points.size(), options));
  for (const utf8proc_int32_t point : points) append_utf8(result, point);
}

#else

inline bool NormalForm::is_available() { return false; }

inline void NormalForm::append_normalized(std::string&, std::string_view text) const {
  std::string start;
  for (const char32_t point : decode_utf8(text).substr(0, 4)) append_utf8(start, point);
  throw ArgumentError(message(quote(start), " needs the tokenizer's normalizer ", name(),
                              ", and this program was built without utf8proc; ", how_to_normalize));
}

#endif

}  // namespace microgpt::detail
