#pragma once

#include <string>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/core/shared_memory_limit.hpp"
#include "microgpt_cuda/model/config.hpp"

namespace microgpt {

/// A model's shape at compile time, for the kernels that unroll their loops over it.
/// `Context` and `Vocabulary` are limits: a model may have less of either.
template <int Layers, int Width, int Heads, int Context, int Vocabulary, int MlpWidth = 4 * Width>
struct Shape {
  static_assert(Width % Heads == 0, "the heads must divide the width");

  static constexpr int layers = Layers;
  static constexpr int width = Width;
  static constexpr int heads = Heads;
  static constexpr int head_size = Width / Heads;
  static constexpr int mlp_width = MlpWidth;
  static constexpr int context = Context;
  static constexpr int vocabulary = Vocabulary;

  static bool fits(const Config& config) {
    return detail::beyond_microgpt(config) == nullptr && config.layers == layers && config.width == width &&
           config.heads == heads && config.mlp_width == mlp_width && config.context <= context &&
           config.vocabulary <= vocabulary;
  }

  /// Throws an UnsupportedError, in the name of `kernel`, unless a model with `config` fits this shape.
  static void require_fit(const Config& config, const std::string& kernel) {
    detail::require_microgpt(config, kernel);
    if (fits(config)) return;
    throw UnsupportedError("the " + kernel + " kernel is built for " +
                           describe(Config{layers, width, heads, mlp_width, context, vocabulary}) +
                           " (the last two at most), and this model has " + describe(config));
  }
};

/// Karpathy's microGPT, with any vocabulary that has a lane for each token.
using MicroShape = Shape<1, 16, 4, 16, 32>;

/// What a small kernel needs of a Config, as a parameter that it can take.
struct KernelConfig {
  int layers;
  int context;
  int vocabulary;
  int start_token;
  int end_token;
  Activation activation;
  bool embedding_norm;
  float norm_epsilon;

  KernelConfig(const Config& config)
      : layers(config.layers),
        context(config.context),
        vocabulary(config.vocabulary),
        start_token(config.start_token),
        end_token(config.end_token),
        activation(config.activation),
        embedding_norm(config.embedding_norm),
        norm_epsilon(config.norm_epsilon) {}
};

namespace detail {

/// The tuned kernels are built more than once. The lean build leaves out what would cost time on every step
/// even when it is not needed, and the general build takes any weights and options. `folded` also has a lean
/// build with top-k, top-p and min-p.
enum class Build { lean, lean_with_filters, general };

}  // namespace detail
}  // namespace microgpt
