// A dump of microGPT's matrices with nothing around them.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "microgpt_cuda/io/checkpoint/resolve.hpp"

namespace microgpt::detail {

/// Whether `lm_head` follows the layers, and not the embeddings.
constexpr bool ends_with_head(RawOrder order) {
  switch (order) {
    case RawOrder::head_last:
      return true;
    case RawOrder::head_third:
      break;
  }
  return false;
}

inline Checkpoint parse_raw_floats(std::string_view bytes, RawOrder order, const LoadOptions& options) {
  const int width = options.raw_width;
  const auto check_size = [](const char* option, int size) {
    if (size < 1 || size > Config::max_size)
      throw OptionError(message(option, " is ", size, ", but must be from 1 to ", Config::max_size));
  };
  check_size("LoadOptions::raw_layers", options.raw_layers);
  check_size("LoadOptions::raw_width", width);
  check_size("LoadOptions::raw_context", options.raw_context);
  const std::int64_t row_bytes = std::int64_t{sizeof(float)} * width;
  const std::int64_t other_rows = options.raw_context + std::int64_t{12} * options.raw_layers * width;
  const auto size = static_cast<std::int64_t>(bytes.size());
  const std::int64_t token_rows = size / row_bytes - other_rows;  // of wte and lm_head together
  if (size % row_bytes != 0 || token_rows <= 0 || token_rows % 2 != 0) {
    throw ModelError(message(size, " bytes are not the floats of a model of ", options.raw_layers,
                             " layers, width ", width, " and context ", options.raw_context,
                             "; the file is truncated, or needs LoadOptions::raw_layers, "
                             "LoadOptions::raw_width or LoadOptions::raw_context"));
  }
  const auto vocabulary = static_cast<int>(token_rows / 2);

  Checkpoint file;
  const auto read = [&](const std::string& name, int rows, int columns) {
    Matrix matrix(rows, columns);
    std::memcpy(matrix.values.data(), bytes.data(), sizeof(float) * matrix.values.size());
    bytes.remove_prefix(sizeof(float) * matrix.values.size());
    add_tensor(file.tensors, name, std::move(matrix));
  };
  read("wte", vocabulary, width);
  read("wpe", options.raw_context, width);
  if (!ends_with_head(order)) read("lm_head", vocabulary, width);
  for (int layer = 0; layer < options.raw_layers; ++layer) {
    for (const char* name : {"wq", "wk", "wv", "wo"})
      read(message("layer", layer, ".attn_", name), width, width);
    read(message("layer", layer, ".mlp_fc1"), 4 * width, width);
    read(message("layer", layer, ".mlp_fc2"), width, 4 * width);
  }
  if (ends_with_head(order)) read("lm_head", vocabulary, width);
  return file;
}

}  // namespace microgpt::detail
