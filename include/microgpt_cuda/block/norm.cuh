#pragma once

#include "microgpt_cuda/block/reduce.cuh"
#include "microgpt_cuda/core/norm.hpp"
#include "microgpt_cuda/core/pack.cuh"

namespace microgpt::block {

/// One row of a residual stream, held in the block's registers as floats, so that it is read only once.
/// Each thread has `Packs` runs of eight elements, which limits the width to 8 x `Packs` x the threads.
/// Only `normalize` is a collective. The block has up to `MostWarps`, a power of two; each halving of that
/// saves a sum a shuffle, and changes no bit.
template <int Packs, int MostWarps = max_warps>
class Row {
 public:
  static constexpr int run = 8;

  /// All zeros.
  __device__ explicit Row(int width) : width_(width) {}

  /// Adds the rows `a` and `b`. Either may be null.
  template <class A, class B>
  __device__ void add(const A* a, const B* b) {
    Pack<A, run> first[Packs];
    Pack<B, run> second[Packs];
    load(first, a);
    load(second, b);
    for_each([&](int pack, int i) { values_[pack][i] += first[pack][i] + second[pack][i]; });
  }

  __device__ void add(const Row& other) {
    for_each([&](int pack, int i) { values_[pack][i] += other.values_[pack][i]; });
  }

  /// Writes the row to `out`, and keeps the values as they were rounded there.
  template <class T>
  __device__ void store(T* out) {
#pragma unroll
    for (int pack = 0; pack < Packs; ++pack) {
      Pack<T, run>::of([&](int i) {
        return values_[pack][i];
      }).store(out + start(pack), width_ - start(pack));
    }
    for_each([&](int pack, int i) { values_[pack][i] = rounded_to<T>(values_[pack][i]); });
  }

  template <class T>
  __device__ void normalize(const Norm<T>& norm, ReduceScratch& scratch) {
    if (norm.kind == NormKind::none) return;
    Pack<T, run> gain[Packs];  // these arrive during the sums
    Pack<T, run> bias[Packs];
    load(gain, norm.gain);
    load(bias, norm.bias);
    if (detail::centres(norm.kind)) {
      // Taking the mean out first keeps the variance exact for a row far from zero.
      const float centre = mean(scratch, [](float x) { return x; });
      for_each([&](int pack, int i) { values_[pack][i] -= start(pack) + i < width_ ? centre : 0; });
    }
    const float scale = rsqrtf(mean(scratch, [](float x) { return x * x; }) + norm.epsilon);
    for_each([&](int pack, int i) {
      values_[pack][i] =
          values_[pack][i] * scale * (norm.gain != nullptr ? gain[pack][i] : 1) + bias[pack][i];
    });
  }

 private:
  __device__ static int start(int pack) { return (pack * threads() + thread()) * run; }

  template <class Body>
  __device__ static void for_each(Body body) {
#pragma unroll
    for (int i = 0; i < Packs * run; ++i) body(i / run, i % run);
  }

  template <class T>
  __device__ void load(Pack<T, run> (&packs)[Packs], const T* row) const {
#pragma unroll
    for (int pack = 0; pack < Packs; ++pack) {
      packs[pack] =
          row == nullptr ? Pack<T, run>{} : Pack<T, run>::load(row + start(pack), width_ - start(pack));
    }
  }

  template <class Term>
  __device__ float mean(ReduceScratch& scratch, Term term) const {
    float total = 0;
    for_each([&](int pack, int i) { total += term(values_[pack][i]); });
    total = warp::sum<MostWarps>(detail::across_warps<MostWarps>(warp::sum(total), 0.F, scratch));
    return __fdividef(total, static_cast<float>(width_));
  }

  int width_;
  float values_[Packs][run] = {};  // zero past the width, until it is normalised
};

}  // namespace microgpt::block
