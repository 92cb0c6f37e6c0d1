// The search for a scale and a zero that suit 32 weights.
//
// It sums whole numbers, and never adds to a product of floats, which one compiler would fuse and another
// round twice. So every processor finds the same bits. The numbers have 16 bits so that its loops vectorise.
#pragma once

#include <cmath>
#include <cstdint>

#include "microgpt_cuda/core/macros.hpp"

namespace microgpt::detail {

class Int4Search {
 public:
  static constexpr int size = 32;

  struct Fit {
    float scale = 0;
    int zero = 0;
    float merit = 0;  ///< the weights' weighted squares, less those of their errors
  };

  MICROGPT_HOST_DEVICE Int4Search(const float* weights, int count) {
    for (int i = 0; i < count; ++i) largest_ = fabsf(weights[i]) > largest_ ? fabsf(weights[i]) : largest_;
    if (is_empty()) return;
    for (int i = 0; i < count; ++i) values_[i] = static_cast<std::int16_t>(weights[i] / largest_ * one);
    for (int i = 0; i < size; ++i) {
      const int value = values_[i];
      lowest_ = value < lowest_ ? value : lowest_;
      highest_ = value > highest_ ? value : highest_;
      importance_[i] = static_cast<std::int16_t>((value < 0 ? -value : value) / (one / most_importance));
      weighted_[i] = static_cast<std::int16_t>(value * importance_[i] / most_importance);
    }
  }

  /// Whether all the weights are zero.
  MICROGPT_HOST_DEVICE bool is_empty() const { return largest_ == 0; }

  /// Fifteen steps just span the weights. Fewer or more often land nearer to most of them.
  MICROGPT_HOST_DEVICE Fit best() const {
    Fit best;
    for (int span = 14 * step; span <= 16 * step; span += step / 4) {
      const Fit fit = fit_over(span);
      if (fit.merit > best.merit) best = fit;
    }
    return best;
  }

 private:
  static constexpr int one = 1 << 14;  ///< the largest weight's size among the values
  static constexpr int step = 1 << 8;  ///< from one code to the next
  /// An error counts by its weight's size, since models suffer most from errors in their large weights.
  static constexpr int most_importance = 256;

  /// Gives each weight its nearest code when all of them cover `span`, in the middle of the sixteen codes.
  /// The scale for those codes is then found by least squares.
  MICROGPT_HOST_DEVICE Fit fit_over(int span) const {
    const auto gain = static_cast<std::int16_t>((span << 16) / (highest_ - lowest_));
    const int centred = (16 * step - (lowest_ + highest_) * gain / (1 << 16)) / (2 * step);
    const int zero = centred > 15 ? 15 : centred;
    const auto least = static_cast<std::int16_t>(-zero);
    const auto most = static_cast<std::int16_t>(15 - zero);
    int products = 0;
    int squares = 0;
    for (int i = 0; i < size; ++i) {
      const auto place = static_cast<std::int16_t>(values_[i] * gain >> 16);
      auto steps = static_cast<std::int16_t>(static_cast<std::int16_t>(place + step / 2) >> 8);
      steps = steps < least ? least : steps;
      steps = steps > most ? most : steps;
      products += weighted_[i] * steps;
      squares += importance_[i] * static_cast<std::int16_t>(steps * steps);
    }
    const float slope = static_cast<float>(products) / static_cast<float>(squares);
    return {slope * most_importance / one * largest_, zero, slope * static_cast<float>(products)};
  }

  float largest_ = 0;
  int lowest_ = 0;
  int highest_ = 0;
  std::int16_t values_[size] = {};
  std::int16_t importance_[size] = {};
  std::int16_t weighted_[size] = {};  // value x importance / most_importance
};

}  // namespace microgpt::detail
