#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "microgpt_cuda/core/activation.hpp"
#include "microgpt_cuda/core/elements.hpp"
#include "microgpt_cuda/core/format.hpp"

namespace microgpt {

/// Where `lm_head` stands in a raw dump of floats.
enum class RawOrder {
  head_last,   ///< wte, wpe, each layer's q, k, v, o, fc1 and fc2, then lm_head
  head_third,  ///< wte, wpe, lm_head, then the layers
};

/// Whatever is given here wins over both a guess and the file.
struct LoadOptions {
  std::optional<ElementType> type;  ///< to run in, in place of the file's own
  std::optional<int> context;       ///< a shorter one than the model's
  /// Sets `Config::int4_layers`. With no `type`, an f32 file then runs in f16.
  bool int4_layers = false;

  // The rest is what a microGPT checkpoint leaves unsaid, and is refused with a folder or a GGUF file.
  std::optional<int> heads;
  std::optional<Activation> activation;
  std::optional<bool> embedding_norm;
  std::optional<std::string> vocabulary;  ///< the characters in the order of their ids, with no special token
  std::optional<int> start_token;
  std::optional<int> end_token;

  /// Which set of tensors to take from JSON that holds several, by its path, such as "best/weights".
  std::optional<std::string> tensors;

  /// Reads the file as little-endian f32 values and nothing else, of this shape. The size gives the
  /// vocabulary's.
  std::optional<RawOrder> raw_order;
  int raw_layers = 1;
  int raw_width = 16;
  int raw_context = 16;

  /// Where convert.py is, for the error that tells how to run it. It is in `microgpt_cuda_WEIGHTS_DIR`.
  std::string converter = "weights/convert.py";

  /// Sets `Config::format`, for any model. With no `type`, an f32 file then runs in f16. A `type` alone means
  /// `dense`.
  std::optional<Format> format = {};
  /// The folder or the hub's name of a PEFT adapter, to merge into a Hugging Face folder's weights.
  std::optional<std::filesystem::path> lora = {};
};

}  // namespace microgpt
