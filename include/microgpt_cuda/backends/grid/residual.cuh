// The residual stream. Every block keeps its own copy and repeats every norm, which saves a hand-over.
#pragma once

#include "microgpt_cuda/backends/grid/plan.cuh"

namespace microgpt::detail::grid {

template <class T>
class Residual {
 public:
  __device__ explicit Residual(const Plan<T>& plan) : plan_(plan) {}

  /// Starts a step. Ends with a barrier.
  __device__ void embed(int token, int position) const {
    plan_.embed(shared_at<float>(plan_.shared.residual), plan_.width, token, position,
                header().sampler.summary.reduce);
    __syncthreads();
  }

  /// Waits for the update that `from` made in `round`, unless that is 0, and adds it. Then makes the norm of
  /// the sum the block's input, and ends with a barrier. A thread has the same elements throughout.
  __device__ void add_and_normalize(Which from, unsigned round, const Norm<T>& norm, int layer,
                                    Watch& watch) const {
    load_weights(norm, layer);
    float2 moments{0, 0};  // the sum, and the sum of squares
    const auto add = [&](int first, const Run& update) {
      if (first >= plan_.width) return;
      Floats x = floats(first);
#pragma unroll
      for (int i = 0; i < run; ++i) {
        x.values[i] += to_float(update.values[i]);
        moments = {moments.x + x.values[i], moments.y + x.values[i] * x.values[i]};
      }
      floats(first) = x;
    };
    if (round == 0) {
      for_each_run([&](int first) { add(first, {}); });
    } else {
      plan_.mail.outputs[from].collect(0, plan_.posted[from], round, {block::thread(), block_threads}, watch,
                                       add);
    }
    __syncwarp();
    const bool has_elements = warp::index() * warp::size * run < plan_.width;
    if (has_elements) {
      moments = {warp::sum(moments.x), warp::sum(moments.y)};
      if (warp::lane() == 0) header().moments[warp::index()] = moments;
    }
    __syncthreads();
    if (has_elements) normalize(norm);
    __syncthreads();
  }

 private:
  using Run = typename Mailbox<T>::Run;
  static constexpr int run = Mailbox<T>::run;

  struct alignas(sizeof(float) * run) Floats {
    float values[run];
  };

  __device__ Floats& floats(int first) const {
    return *shared_at<Floats>(plan_.shared.residual + first * sizeof(float));
  }

  template <class Body>
  __device__ void for_each_run(Body body) const {
#pragma unroll 1
    for (int first = block::thread() * run; first < plan_.width; first += block_threads * run) body(first);
  }

  /// They arrive while the first warps wait. A norm with none gets ones and zeros.
  __device__ void load_weights(const Norm<T>& norm, int layer) const {
#pragma unroll 1
    for (int first = before_padder() * pack_size<T>; first < plan_.width;
         first += block_threads * pack_size<T>) {
      const auto load = [&](const T* weights, float otherwise) {
        if (weights == nullptr) return Pack<T>::of([&](int /*i*/) { return otherwise; });
        return *reinterpret_cast<const Pack<T>*>(plan_.of_layer(weights, layer) + first);
      };
      const Pack<T> gain = load(norm.gain, 1);
      const Pack<T> bias = load(norm.bias, 0);
      *shared_at<Pack<T>>(plan_.shared.gain + first * sizeof(T)) = gain;
      *shared_at<Pack<T>>(plan_.shared.bias + first * sizeof(T)) = bias;
    }
  }

  __device__ void normalize(const Norm<T>& norm) const {
    const float4 two = reinterpret_cast<const float4*>(header().moments)[warp::lane<block_warps / 2>()];
    const float total = warp::sum<block_warps / 2>(two.x + two.z);
    const float squares = warp::sum<block_warps / 2>(two.y + two.w);
    // One pass loses bits only where the mean is many times the deviation, which a residual stream's is not.
    const float mean = centres(norm.kind) ? total * plan_.inverse_width : 0;
    const float variance = max_or_nan(squares * plan_.inverse_width - mean * mean, 0);
    const float scale = norm.kind == NormKind::none ? 1 : fast_rsqrt(variance + norm.epsilon);
    for_each_run([&](int first) {
      const Floats x = floats(first);
      const Run gain = *shared_at<Run>(plan_.shared.gain + first * sizeof(T));
      const Run bias = *shared_at<Run>(plan_.shared.bias + first * sizeof(T));
      Run normed;
#pragma unroll
      for (int i = 0; i < run; ++i) {
        normed.values[i] =
            from_float<T>((x.values[i] - mean) * scale * to_float(gain.values[i]) + to_float(bias.values[i]));
      }
      *shared_at<Run>(plan_.shared.input + first * sizeof(T)) = normed;
    });
  }

  const Plan<T>& plan_;
};

}  // namespace microgpt::detail::grid
