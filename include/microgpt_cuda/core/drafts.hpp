// Guesses a sequence's next tokens with no second model, for speculative decoding. A step feeds the last
// token and a chain of guesses as its rows, and keeps each guess that equals what the row before it drew.
//
//   int match = 0;
//   for (int at = 0; at < length; ++at) match = max(match, rank_match(ids, length, at));
//   const int guesses = guess(memory, ids, length, match, most, row_cost);
//   ... feed ids[length - 1] and the guesses, and draw a token for each ...
//   learn(memory, ids, length, match, drawn, kept);
//
// A guess is copied from where the context last ended in the same way, or is what the model usually drew
// after the same one or two tokens. The rule counts how often each kind of guess is right, and goes by that.
#pragma once

#include <cstdint>

#include "microgpt_cuda/core/macros.hpp"

namespace microgpt::detail::drafts {

inline constexpr int longest_match = 6;  ///< longer ones are hardly more often right
inline constexpr int place_bits = 28;    ///< of a match, below its length
inline constexpr int most_votes = 3;

/// How good a guess `ids[at]` is for the token after `ids[0..length)`, where 0 <= at < length. The highest
/// rank has the most tokens before it that equal the last ones, and then the latest place. 0 is no match.
MICROGPT_HOST_DEVICE inline int rank_match(const int* ids, int length, int at) {
  if (at == 0 || ids[at - 1] != ids[length - 1]) return 0;
  int matched = 1;
  for (int back = 2; back <= longest_match; ++back) {  // no early exit, so that no load waits for another
    const bool same = back <= at && ids[at - back] == ids[length - back];
    if (same && matched == back - 1) matched = back;
  }
  return matched << place_bits | at;
}

/// The same over all places, on one thread.
MICROGPT_HOST_DEVICE inline int best_match(const int* ids, int length) {
  int best = 0;
  for (int at = 1; at < length; ++at) {
    const int rank = rank_match(ids, length, at);
    if (rank > best) best = rank;
  }
  return best;
}

/// The token that most often came after one key. It is aligned so that a GPU waits for it once.
struct alignas(8) Follower {
  int token;
  std::uint16_t check;  ///< more bits of the key's hash, which tell it from others with the same slot
  std::uint16_t votes;  ///< up for each time that it came, down for each time that another did. 0 is empty

  MICROGPT_HOST_DEVICE Follower after(int drawn) const {
    if (votes > 0 && token == drawn)
      return {token, check, static_cast<std::uint16_t>(votes < most_votes ? votes + 1 : votes)};
    return votes > 1 ? Follower{token, check, static_cast<std::uint16_t>(votes - 1)}
                     : Follower{drawn, check, 1};
  }
};

/// Followers by a hash of their key. A new key takes the place of an old one.
template <int Bits>
struct Table {
  Follower slots[1 << Bits];

  MICROGPT_HOST_DEVICE Follower get(std::uint32_t hash) const {
    const Follower found = slots[hash >> (32 - Bits)];
    const auto check = static_cast<std::uint16_t>(hash);
    return found.check == check ? found : Follower{0, check, 0};
  }

  MICROGPT_HOST_DEVICE void set(std::uint32_t hash, Follower follower) {
    slots[hash >> (32 - Bits)] = follower;
  }
};

/// How often one kind of guess has been right of late.
struct alignas(2) HitRate {
  static constexpr int most_tries = 128;  ///< then both counts are halved, so that it follows the work

  std::uint8_t hits;
  std::uint8_t tries;

  /// It starts at a third, which weighs as much as one try.
  MICROGPT_HOST_DEVICE float chance() const {
    return static_cast<float>(3 * hits + 1) / static_cast<float>(3 * tries + 3);
  }

  MICROGPT_HOST_DEVICE HitRate after(bool hit) const {
    const int shift = tries == most_tries ? 1 : 0;
    return {static_cast<std::uint8_t>((hits >> shift) + (hit ? 1 : 0)),
            static_cast<std::uint8_t>((tries >> shift) + 1)};
  }
};

/// What the rule has learnt of one model, over all its requests. All zeros is empty. One thread uses it at a
/// time. The rates lie in one cache line, so a GPU waits for them once.
struct Memory {
  /// By the match's length, and by whether the tables name the same token.
  alignas(128) HitRate copied[longest_match][2];
  /// By whether the key is two tokens, by the votes, and by whether there is a copy that differs.
  HitRate recalled[2][most_votes][2];
  Table<13> by_last;
  Table<15> by_last_two;
};

/// The end of a sequence, as tokens are added to it.
class Tail {
 public:
  /// What the context and the tables say of the next token.
  struct Evidence {
    int matched;  ///< 0 if there is nothing to copy
    int copy;
    Follower of_last;
    Follower of_last_two;

    MICROGPT_HOST_DEVICE Follower follower() const { return of_last_two.votes > 0 ? of_last_two : of_last; }
    MICROGPT_HOST_DEVICE bool has_copy() const { return matched > 0; }
    MICROGPT_HOST_DEVICE bool agrees() const { return follower().votes > 0 && follower().token == copy; }
    /// Whether the tables name a token that is not the copy.
    MICROGPT_HOST_DEVICE bool has_other() const { return follower().votes > 0 && !agrees(); }

    template <class AnyMemory>
    MICROGPT_HOST_DEVICE auto& copy_rate(AnyMemory& memory) const {
      return memory.copied[matched - 1][agrees() ? 1 : 0];
    }
    template <class AnyMemory>
    MICROGPT_HOST_DEVICE auto& other_rate(AnyMemory& memory) const {
      return memory.recalled[of_last_two.votes > 0 ? 1 : 0][follower().votes - 1][has_copy() ? 1 : 0];
    }
  };

  MICROGPT_HOST_DEVICE Tail(const int* ids, int length, int match)
      : ids_(ids),
        before_last_(length > 1 ? ids[length - 2] : nothing),
        last_(ids[length - 1]),
        matched_(match >> place_bits),
        source_(match & ((1 << place_bits) - 1)) {}

  /// It reads three places, and none waits for another.
  MICROGPT_HOST_DEVICE Evidence look(const Memory& memory) const {
    return {matched_, matched_ > 0 ? ids_[source_] : nothing, memory.by_last.get(hash(nothing, last_)),
            memory.by_last_two.get(hash(before_last_, last_))};
  }

  MICROGPT_HOST_DEVICE void remember(Memory& memory, const Evidence& evidence, int drawn) const {
    memory.by_last.set(hash(nothing, last_), evidence.of_last.after(drawn));
    memory.by_last_two.set(hash(before_last_, last_), evidence.of_last_two.after(drawn));
  }

  /// The match grows if `token` is its copy, and is lost if not.
  MICROGPT_HOST_DEVICE void add(int token, const Evidence& evidence) {
    matched_ = token != evidence.copy ? 0 : matched_ < longest_match ? matched_ + 1 : matched_;
    ++source_;
    before_last_ = last_;
    last_ = token;
  }

 private:
  static constexpr int nothing = -1;

  /// Multiplies by 2^64 over the golden ratio, and keeps the bits that all of the key has stirred.
  MICROGPT_HOST_DEVICE static std::uint32_t hash(int first, int second) {
    const auto key =
        std::uint64_t{static_cast<std::uint32_t>(first)} << 24 ^ static_cast<std::uint32_t>(second);
    return static_cast<std::uint32_t>(key * 0x9E3779B97F4A7C15 >> 32);
  }

  const int* ids_;
  int before_last_;
  int last_;
  int matched_;
  int source_;
};

/// Writes up to `most` guesses from `ids[length]` on, and returns how many. Each is an id of the context or
/// one that `learn` was given. `match` is the highest `rank_match`, and `length` at least 1.
///
/// `row_cost` is what one more row adds to the time of a one-row step, as a share of it. The chain ends where
/// another row would lower the tokens expected for the time. At 0 it ends only for want of any guess.
/// `extra_cost` is a further share, which a step pays once if it has any guesses.
MICROGPT_HOST_DEVICE inline int guess(const Memory& memory, int* ids, int length, int match, int most,
                                      float row_cost, float extra_cost = 0) {
  Tail tail(ids, length, match);
  float all_right = 1;  // the chance that the guesses so far are
  float tokens = 1;     // expected of the step
  float time = 1 + extra_cost;
  int count = 0;
  for (; count < most; ++count) {
    const Tail::Evidence evidence = tail.look(memory);
    if (!evidence.has_copy() && !evidence.has_other()) break;
    const float copy = evidence.has_copy() ? evidence.copy_rate(memory).chance() : 0;
    const float other = evidence.has_other() ? evidence.other_rate(memory).chance() : 0;
    all_right *= copy >= other ? copy : other;
    if (all_right * time < row_cost * tokens) break;
    tokens += all_right;
    time += row_cost;
    const int token = copy >= other ? evidence.copy : evidence.follower().token;
    ids[length + count] = token;
    tail.add(token, evidence);
  }
  return tokens >= time ? count : 0;
}

/// Takes in a step's tokens. `ids`, `length` and `match` are as for its `guess`. `drawn` has what its first
/// `kept` rows drew: the guesses that were right, and one token more. It may be `ids + length`. A failed
/// draw, which is negative, teaches nothing.
///
/// Call it after steps with no guesses too. It scores what could have been guessed, whether or not that was
/// fed, and so a rule that has backed off comes back when the text turns predictable.
MICROGPT_HOST_DEVICE inline void learn(Memory& memory, const int* ids, int length, int match,
                                       const int* drawn, int kept) {
  Tail tail(ids, length, match);
  for (int row = 0; row < kept; ++row) {
    const Tail::Evidence evidence = tail.look(memory);
    const int token = drawn[row];
    if (token < 0) return;
    if (evidence.has_copy()) {
      HitRate& rate = evidence.copy_rate(memory);
      rate = rate.after(token == evidence.copy);
    }
    if (evidence.has_other()) {
      HitRate& rate = evidence.other_rate(memory);
      rate = rate.after(token == evidence.follower().token);
    }
    tail.remember(memory, evidence, token);
    tail.add(token, evidence);
  }
}

}  // namespace microgpt::detail::drafts
