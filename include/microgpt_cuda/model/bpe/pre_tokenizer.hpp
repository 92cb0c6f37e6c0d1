// The second stage of encoding, which cuts a text into the pieces that BPE merges within, and spells them as
// the vocabulary does.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "microgpt_cuda/model/bpe/byte_alphabet.hpp"
#include "microgpt_cuda/model/bpe/pattern.hpp"
#include "microgpt_cuda/model/strings.hpp"

namespace microgpt::detail {

/// What SentencePiece writes for a space.
inline constexpr std::string_view space_mark = "\xE2\x96\x81";  // U+2581

/// Some of a text, in UTF-8 and never empty.
struct Piece {
  std::string_view text;
  std::size_t opening;  ///< how many of its bytes come from the first character of the whole text

  Piece part(std::size_t start, std::size_t end) const {
    return {text.substr(start, end - start), std::clamp(opening, start, end) - start};
  }
};

/// Each step turns one piece into any number, and calls `next` with each.
struct PreTokenizer {
  using Next = std::function<void(Piece)>;

  /// Cuts at the matches of a pattern.
  struct Split {
    /// What becomes of a match.
    enum class Behavior { removed, isolated, contiguous, merged_with_previous, merged_with_next };

    Pattern pattern;
    Behavior behavior = Behavior::isolated;
    bool invert = false;  ///< what lies between the matches counts as the matches

    void operator()(Piece piece, const Next& next) const {
      std::size_t done = 0;
      bool last_was_match = false;
      const auto cut_at = [&](std::size_t end) {
        const bool is_removed = last_was_match && behavior == Behavior::removed;
        if (end > done && !is_removed) next(piece.part(done, end));
        done = end;
      };
      pattern.scan(piece.text, [&](std::size_t start, std::size_t, bool is_match) {
        if (!joins(last_was_match, is_match != invert)) cut_at(start);
        last_was_match = is_match != invert;
      });
      cut_at(piece.text.size());
    }

    /// Whether two neighbours stay in one piece.
    bool joins(bool left_is_match, bool right_is_match) const {
      if (left_is_match == right_is_match) return behavior == Behavior::contiguous;
      return behavior == (left_is_match ? Behavior::merged_with_next : Behavior::merged_with_previous);
    }
  };

  /// Writes `mark` for each space, and puts one before a piece that has none there.
  struct MarkSpaces {
    enum class Prefix { never, first, always };  ///< which pieces get that one

    std::string mark;
    Prefix prefix;

    void operator()(Piece piece, const Next& next) const {
      std::string text = replace_all(piece.text, " ", mark);
      std::size_t opening = replace_all(piece.text.substr(0, piece.opening), " ", mark).size();
      const bool wants_prefix = prefix == Prefix::always || (prefix == Prefix::first && opening > 0);
      if (wants_prefix && !starts_with(text, mark)) {
        text.insert(0, mark);
        if (opening > 0) opening += mark.size();
      }
      next({text, opening});
    }
  };

  /// Writes a character of the byte alphabet for each byte.
  struct SpellBytes {
    void operator()(Piece piece, const Next& next) const {
      next(
          {byte_alphabet.spell(piece.text), byte_alphabet.spell(piece.text.substr(0, piece.opening)).size()});
    }
  };

  using Step = std::variant<Split, MarkSpaces, SpellBytes>;
  std::vector<Step> steps;

  /// A function that takes a piece through all the steps, and gives `last` what comes out.
  Next chain(Next last) const {
    for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
      last = [step, next = std::move(last)](Piece piece) {
        std::visit([&](const auto& apply) { apply(piece, next); }, *step);
      };
    }
    return last;
  }
};

}  // namespace microgpt::detail
