#pragma once

#include "microgpt_cuda/core/pack.cuh"
#include "microgpt_cuda/core/rope.hpp"
#include "microgpt_cuda/core/size.hpp"

namespace microgpt::warp {

/// A pair of elements, turned by `angle`. No collective.
__device__ inline float2 turn(float2 pair, float angle) {
  float sine = 0;
  float cosine = 0;
  detail::fast_sincos(angle, sine, cosine);
  return {pair.x * cosine - pair.y * sine, pair.y * cosine + pair.x * sine};
}

/// One lane's piece of a head: two packs, which hold both elements of each of its pairs. So rotating a head
/// takes no collective, any `count` lanes can share one, and it may be stored where it was loaded from.
template <class T>
class HeadPiece {
 public:
  /// How many pieces make a head.
  MICROGPT_HOST_DEVICE static constexpr int count(const Rope& rope, int head_size) {
    return pieces(rope.pairs, run) + pieces(head_size - 2 * rope.pairs, 2 * run);
  }

  /// Loads piece `index` of `head`. Those that turn come first, and one past the last is empty.
  __device__ HeadPiece(const T* head, int head_size, const Rope& rope, int index) : first_pair_(index * run) {
    const bool turns = first_pair_ < rope.pairs;
    const bool split = turns && detail::splits_pairs(rope.pairing);
    const int end = turns ? 2 * rope.pairs : head_size;
    starts_[0] =
        split ? first_pair_ : 2 * first_pair_ - (turns ? 0 : 2 * (round_up(rope.pairs, run) - rope.pairs));
    starts_[1] = starts_[0] + (split ? rope.pairs : run);
    counts_[1] = end - starts_[1];
    counts_[0] = split ? counts_[1] : end - starts_[0];
#pragma unroll
    for (int i = 0; i < 2; ++i) packs_[i] = Pack<T>::load(head + starts_[i], counts_[i]);
  }

  __device__ float sum_of_squares() const {
    float total = 0;
#pragma unroll
    for (int i = 0; i < 2 * run; ++i) total += element(i) * element(i);
    return total;
  }

  /// Multiplies each element by `scale`, and by its like in the same piece of `gain`.
  __device__ void multiply(float scale, const HeadPiece& gain) {
#pragma unroll
    for (int i = 0; i < 2; ++i)
      packs_[i] = Pack<T>::of([&](int j) { return packs_[i][j] * scale * gain.packs_[i][j]; });
  }

  __device__ void rotate(const Rope& rope, int position) {
    if (first_pair_ >= rope.pairs) return;
    const auto frequencies = Pack<float, run>::load(rope.frequencies + first_pair_, rope.pairs - first_pair_);
    // Inlined twice, so that every index is a constant.
    const auto turn_all = [&](int spacing, int gap) {
      float turned[2 * run];
#pragma unroll
      for (int pair = 0; pair < run; ++pair) {
        const int a = pair * spacing;
        const int b = a + gap;
        const float2 both = turn({element(a), element(b)}, static_cast<float>(position) * frequencies[pair]);
        turned[a] = rope.amplitude * both.x;
        turned[b] = rope.amplitude * both.y;
      }
#pragma unroll
      for (int i = 0; i < 2; ++i) packs_[i] = Pack<T>::of([&](int j) { return turned[i * run + j]; });
    };
    detail::splits_pairs(rope.pairing) ? turn_all(1, run) : turn_all(2, 1);
  }

  __device__ void store(T* head) const {
#pragma unroll
    for (int i = 0; i < 2; ++i) packs_[i].store(head + starts_[i], counts_[i]);
  }

 private:
  static constexpr int run = pack_size<T>;

  __device__ float element(int i) const { return packs_[i / run][i % run]; }

  int first_pair_;
  int starts_[2];
  int counts_[2];
  Pack<T> packs_[2];
};

}  // namespace microgpt::warp
