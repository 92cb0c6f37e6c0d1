// The sampling rule that every driver follows: temperature, then top-k, top-p and min-p, then the token with
// the highest logit + temperature x Gumbel noise. Ties go to the lower id.
//
// That token is distributed as softmax(logits / temperature), and finding it takes no softmax and no
// running sum. Scaling the noise in place of the logits lets no temperature overflow them, and makes
// temperature 0 greedy with no special case.
#pragma once

#include <cfloat>
#include <cstdint>

#include "microgpt_cuda/core/intrinsics.hpp"
#include "microgpt_cuda/core/macros.hpp"
#include "microgpt_cuda/core/philox.hpp"

namespace microgpt {

/// What a sampler returns where a logit is NaN or all of them are minus infinity.
inline constexpr int no_token = -1;

struct Sampling {
  /// Keeps temperature x noise finite.
  static constexpr float max_temperature = 1e30F;

  float temperature = 0.5F;  ///< 0 is greedy
  int top_k = 0;             ///< keep exactly this many tokens; 0 keeps all
  float top_p = 1;           ///< keep the fewest tokens whose probability reaches this; 1 keeps all
  std::uint64_t seed = 0;
  float min_p = 0;  ///< keep the tokens that are at least this share as likely as the best; 0 keeps all

  /// Whether min-p sets a lowest logit.
  MICROGPT_HOST_DEVICE constexpr bool has_floor() const { return min_p > 0; }

  /// Whether top-k, top-p or min-p can change the result.
  MICROGPT_HOST_DEVICE constexpr bool filters() const {
    return temperature > 0 && (top_k > 0 || top_p < 1 || has_floor());
  }
};

/// Which draw this is. With the seed, it is all that the noise depends on.
struct Draw {
  std::uint64_t sample = 0;  ///< the sample's number
  int position = 0;          ///< of the token whose logits are sampled
};

namespace detail {

/// No result of `gumbel` is below this.
inline constexpr float lowest_gumbel = -3;

/// Standard Gumbel noise from 32 random bits: -log(-log(1 - u)), which is finite for any bits.
MICROGPT_HOST_DEVICE inline float gumbel(std::uint32_t bits) {
  const float u = fminf(static_cast<float>(bits) * 0x1p-32F + 0x1p-33F, 1 - 0x1p-24F);
  // Large noise comes from small u, which 1 - u would round away; a series keeps all its bits.
  const float series = u * (1 + u * (1.F / 2 + u * (1.F / 3 + u * (1.F / 4))));
  const float logarithm = -ln_2 * fast_log2(1 - u);
  return -ln_2 * fast_log2(u < 1.F / 32 ? series : logarithm);
}

/// The random bits of four neighbouring tokens.
struct NoiseBits {
  PhiloxWords words;

  /// Those of tokens 4 x `group` to 4 x `group` + 3, so that a thread that scores a whole row runs Philox
  /// once for every four tokens.
  MICROGPT_HOST_DEVICE NoiseBits(std::uint64_t seed, Draw draw, int group)
      : words(philox({static_cast<std::uint32_t>(group), static_cast<std::uint32_t>(draw.position),
                      static_cast<std::uint32_t>(draw.sample), static_cast<std::uint32_t>(draw.sample >> 32)},
                     seed)) {}

  /// `token` must be one of the four.
  MICROGPT_HOST_DEVICE constexpr std::uint32_t of(int token) const {
    const std::uint32_t even = (token & 2) != 0 ? words.z : words.x;
    const std::uint32_t odd = (token & 2) != 0 ? words.w : words.y;
    return (token & 1) != 0 ? odd : even;
  }
};

/// The k of a top-k that drops some token, or else 0.
MICROGPT_HOST_DEVICE inline int cutting_k(const Sampling& sampling, int vocabulary) {
  return sampling.filters() && sampling.top_k < vocabulary ? sampling.top_k : 0;
}

/// The lowest logit that is kept, where the most likely token's is `highest`. Every sampler applies it.
MICROGPT_HOST_DEVICE inline float logit_floor(const Sampling& sampling, float highest) {
  if (sampling.min_p == 0) return -infinity;
  const float log_share = fminf(ln_2 * fast_log2(fmaxf(sampling.min_p, FLT_MIN)), 0);
  return fmaf(sampling.temperature, log_share, highest);
}

/// What a difference of logits is multiplied by to give the power of two between their probabilities.
MICROGPT_HOST_DEVICE inline float exponent_scale(float temperature) {
  return fminf(log2_e / temperature, FLT_MAX);
}

}  // namespace detail

/// What the rule adds to `token`'s logit.
MICROGPT_HOST_DEVICE inline float noise(const Sampling& sampling, Draw draw, int token) {
  return sampling.temperature * detail::gumbel(detail::NoiseBits(sampling.seed, draw, token / 4).of(token));
}

/// The logit of a token that the sample already holds, under a repetition penalty.
/// It comes before the temperature.
MICROGPT_HOST_DEVICE inline float penalize(float logit, float penalty) {
  return logit < 0 ? logit * penalty : logit / penalty;
}

/// A token's probability over that of the most likely one, whose logit is `highest`.
MICROGPT_HOST_DEVICE inline float relative_probability(float logit, float highest, float temperature) {
  const float scale = detail::exponent_scale(temperature);  // a loop over tokens divides only once
  return logit == highest ? 1 : detail::fast_exp2((logit - highest) * scale);
}

}  // namespace microgpt
