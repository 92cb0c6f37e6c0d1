// What a grammar of XGrammar's lets through, and a strict reader refuses: bytes that are not UTF-8, and in
// JSON raw control characters and escapes of half a character. Our JSON is on one line, so it needs none of
// them.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "microgpt_cuda/runtime/token_mask.hpp"

namespace microgpt::detail {

class CleanText {
 public:
  /// What the text so far ends in.
  enum State {
    whole_character,
    lacks_one_byte,
    lacks_two_bytes,
    lacks_three_bytes,
    after_e0,  // these four first bytes take fewer second ones
    after_ed,
    after_f0,
    after_f4,
    backslash,
    backslash_u,
    backslash_ud,
    broken
  };

  CleanText(const std::vector<std::string>& tokens, bool is_json) : is_json_(is_json) {
    const auto vocabulary = static_cast<int>(tokens.size());
    for (int state = 0; state < (is_json ? broken : backslash); ++state) {
      allowed_[state] = TokenMask(vocabulary);
      for (int id = 0; id < vocabulary; ++id) {
        if (after(static_cast<State>(state), tokens[id]) != broken) allowed_[state].allow(id);
      }
    }
  }

  State after(State state, std::string_view bytes) const {
    for (std::size_t i = 0; i < bytes.size() && state != broken; ++i)
      state = state == whole_character ? after_first(bytes[i]) : after_later(state, bytes[i]);
    return state;
  }

  /// Forbids the tokens that would break the text.
  void restrict(State state, TokenMask& mask) const {
    for (int i = 0; i < pieces(mask.vocabulary(), 32); ++i) mask.words()[i] &= allowed_[state].words()[i];
  }

 private:
  State after_first(unsigned char byte) const {
    if (is_json_ && (byte < ' ' || byte == '\\')) return byte == '\\' ? backslash : broken;
    if (byte < 0x80) return whole_character;
    if (byte < 0xc2 || byte > 0xf4) return broken;
    if (byte < 0xe0) return lacks_one_byte;
    if (byte < 0xf0) return byte == 0xe0 ? after_e0 : byte == 0xed ? after_ed : lacks_two_bytes;
    return byte == 0xf0 ? after_f0 : byte == 0xf4 ? after_f4 : lacks_three_bytes;
  }

  static State after_later(State state, unsigned char byte) {
    if (state == backslash) return byte == 'u' ? backslash_u : whole_character;
    if (state == backslash_u) return byte == 'd' || byte == 'D' ? backslash_ud : whole_character;
    struct Step {
      unsigned char lowest, highest;
      State next;
    };
    constexpr Step steps[] = {{0x80, 0xbf, whole_character}, {0x80, 0xbf, lacks_one_byte},
                              {0x80, 0xbf, lacks_two_bytes}, {0xa0, 0xbf, lacks_one_byte},
                              {0x80, 0x9f, lacks_one_byte},  {0x90, 0xbf, lacks_two_bytes},
                              {0x80, 0x8f, lacks_two_bytes}};
    const Step step = state == backslash_ud ? Step{'0', '7', whole_character} : steps[state - lacks_one_byte];
    return byte >= step.lowest && byte <= step.highest ? step.next : broken;
  }

  bool is_json_;
  std::array<TokenMask, broken> allowed_;
};

}  // namespace microgpt::detail
