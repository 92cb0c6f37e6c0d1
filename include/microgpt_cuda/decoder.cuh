// A model that your own kernel steps token by token, reading or changing the logits in between.
// examples/pattern.cu shows the whole of it.
#pragma once

#include <cstdint>

#include "microgpt_cuda/core/resources.cuh"
#include "microgpt_cuda/micro/shape.hpp"
#include "microgpt_cuda/micro/warp/kernel.cuh"
#include "microgpt_cuda/model/model.hpp"

namespace microgpt {

/// One stream, run by one warp: all its 32 lanes make every call together. Warps need no block barrier
/// between them, so each may go at its own pace.
template <class Shape = MicroShape>
class Decoder {
 public:
  /// Any number of warps may share one copy, in global memory or, faster, in shared memory. Its members, and
  /// those of `State`, may change.
  using Weights = detail::WarpWeights<Shape>;
  /// A stream's KV cache and vectors: one for each warp, best in shared memory. It needs no initialising.
  using State = detail::WarpState<Shape>;

  /// What a kernel takes as an argument. `DeviceModel` makes it.
  struct View {
    KernelConfig config;
    const Weights* weights;

    /// A view of a copy of the weights in `shared`. The whole block calls it, and it ends with a barrier.
    __device__ View copied_to(Weights& shared) const {
      detail::load_shared(&shared, weights);
      return {config, &shared};
    }
  };

  __device__ Decoder(const View& model, State& state) : model_(model), state_(state) {}

  /// Feeds `token`, which must be in the vocabulary, and returns the next token's logits. They are the
  /// warp's to read and to change until the next `feed`; call __syncwarp() after a change.
  /// Returns null, and does nothing, where the context is full.
  __device__ float* feed(int token) {
    if (position_ == model_.config.context) return nullptr;
    detail::warp_forward(model_.config, *model_.weights, state_, token, position_++);
    return state_.logits;
  }

  /// Draws from the last logits as they are now, as an Engine would for sample number `sample`.
  __device__ int draw(const Sampling& sampling, std::uint64_t sample) const {
    return warp::sample(state_.logits, AtMost<Shape::vocabulary>{model_.config.vocabulary}, sampling,
                        {sample, position_ - 1});
  }

  /// How many tokens have been fed.
  __device__ int position() const { return position_; }

  /// Forgets all but the first `count` tokens, of which there must be that many. With 0 a new sample starts.
  __device__ void rewind(int count = 0) { position_ = count; }

 private:
  View model_;
  State& state_;
  int position_ = 0;
};

/// Owns a model's weights on the current GPU, for `Decoder`s. Move-only.
template <class Shape = MicroShape>
class DeviceModel {
 public:
  /// Throws an UnsupportedError unless `model` fits `Shape`. Waits for the upload.
  explicit DeviceModel(const Model& model) : config_(model.config) {
    validate(model);
    try {
      Shape::require_fit(model.config, "decoder");
    } catch (const UnsupportedError& error) {
      throw UnsupportedError(error.cause(), detail::NoDriverAdvice{});
    }
    weights_ = upload(Decoder<Shape>::Weights::from(model.weights).get(), 1);
  }

  typename Decoder<Shape>::View view() const { return {config_, weights_.data()}; }

 private:
  KernelConfig config_;
  Buffer<typename Decoder<Shape>::Weights> weights_;
};

}  // namespace microgpt
