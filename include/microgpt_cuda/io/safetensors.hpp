// The safetensors container: a little-endian 64-bit length, a JSON header of that length, then the data.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/io/json.hpp"
#include "microgpt_cuda/model/matrix.hpp"

namespace microgpt::detail {

struct StoredTensor {
  std::string type;  ///< such as "F32"
  std::vector<int> shape;
  std::string_view bytes;  ///< inside the file's, at any alignment
};

struct Safetensors {
  std::map<std::string, std::string> metadata;
  std::map<std::string, StoredTensor> tensors;
};

/// The reference reader's limit.
inline constexpr std::uint64_t max_header_bytes = 100'000'000;

inline ModelError truncated(std::uint64_t needed, std::size_t found, const std::string& part) {
  return ModelError{message("the file is truncated: ", part, " needs ", needed, " bytes and has ", found,
                            "; copy or download it again")};
}

inline StoredTensor parse_stored_tensor(const Json& json, const std::string& what, std::string_view data) {
  StoredTensor tensor;
  tensor.type = as<std::string>(entry(json, "dtype", what), "the dtype of " + what);
  const std::string each_size = "each size of " + what;
  for (const Json& size : as_list(entry(json, "shape", what), "the shape of " + what))
    tensor.shape.push_back(as<int>(size, each_size));
  const Json::array_t& offsets = as_list(entry(json, "data_offsets", what), "the offsets of " + what);
  if (offsets.size() != 2) throw ModelError(what + " must have two offsets");
  const auto begin = as<std::uint64_t>(offsets[0], "each offset of " + what);
  const auto end = as<std::uint64_t>(offsets[1], "each offset of " + what);
  if (begin > end) throw ModelError(what + " ends before it begins");
  if (end > data.size()) throw truncated(end, data.size(), "the data up to " + what);
  tensor.bytes = data.substr(begin, end - begin);
  return tensor;
}

/// Throws unless the tensors cover `data` exactly. This also catches a name that the header gives twice.
inline void check_coverage(const Safetensors& file, std::string_view data) {
  std::vector<std::pair<std::size_t, std::size_t>> spans{{data.size(), 0}};
  for (const auto& [name, tensor] : file.tensors) {
    spans.emplace_back(tensor.bytes.data() - data.data(), tensor.bytes.size());
  }
  std::sort(spans.begin(), spans.end());
  std::size_t covered = 0;
  for (const auto& [begin, size] : spans) {
    if (begin != covered) {
      throw ModelError(message("the file is damaged: its tensors ",
                               begin < covered ? "overlap" : "leave a gap", " at byte ",
                               std::min(begin, covered), " of the data"));
    }
    covered += size;
  }
}

/// Whether `bytes` begin as a safetensors file does, as far as they go: the upper half of the length is zero,
/// and an object opens after any white space. No text does, since it has no NUL.
inline bool looks_like_safetensors(std::string_view bytes) {
  if (bytes.size() <= 4 || bytes.substr(4, 4).find_first_not_of('\0') != std::string_view::npos) return false;
  const std::size_t first = bytes.find_first_not_of(" \t\r\n", sizeof(std::uint64_t));
  return first == std::string_view::npos || bytes[first] == '{';
}

/// The length of the header of the file that begins with `bytes`.
inline std::size_t checked_header_length(std::string_view bytes) {
  constexpr std::size_t prefix = sizeof(std::uint64_t);
  if (bytes.size() <= prefix) throw truncated(prefix + 2, bytes.size(), "the shortest header");
  std::uint64_t length = 0;
  std::memcpy(&length, bytes.data(), prefix);
  if (!looks_like_safetensors(bytes) || length > max_header_bytes) {
    throw ModelError(message("the safetensors header is damaged, or longer than ", max_header_bytes,
                             " bytes; copy or download the file again"));
  }
  return length;
}

/// Checks the container and lists what it holds. The result points into `bytes`.
inline Safetensors parse_safetensors(std::string_view bytes) {
  const std::size_t length = checked_header_length(bytes);
  bytes.remove_prefix(sizeof(std::uint64_t));
  if (length > bytes.size()) throw truncated(length, bytes.size(), "the header");

  const Json header = parse_json(bytes.substr(0, length), "the header");
  const std::string_view data = bytes.substr(length);
  Safetensors file;
  for (const auto& [name, value] : as_object(header, "the header")) {
    if (name != "__metadata__") {
      file.tensors[name] = parse_stored_tensor(value, "tensor " + quote(name), data);
      continue;
    }
    if (value.is_null()) continue;  // as MLX writes it
    for (const auto& [key, text] : as_object(value, "the metadata")) {
      file.metadata[key] = as<std::string>(text, "the metadata's " + quote(key));
    }
  }
  check_coverage(file, data);
  return file;
}

/// Throws unless `tensor`, which has at most two dimensions, is as large as its shape says.
inline void require_bytes(const std::string& name, const StoredTensor& tensor, std::uint64_t element_bytes) {
  std::uint64_t needed = element_bytes;
  for (const int size : tensor.shape) needed *= size;  // below 2^64
  if (needed == tensor.bytes.size()) return;
  throw ModelError(
      message("tensor ", quote(name), " has ", tensor.bytes.size(), " bytes, but its shape needs ", needed));
}

/// A copy of a two-dimensional F32 tensor.
inline Matrix to_matrix(const std::string& name, const StoredTensor& tensor) {
  const std::string what = "tensor " + quote(name);
  if (tensor.type != "F32") throw ModelError(what + " is " + quote(tensor.type) + "; save it as F32");
  if (tensor.shape.size() != 2) throw ModelError(what + " must have two dimensions");
  require_bytes(name, tensor, sizeof(float));
  Matrix matrix(tensor.shape[0], tensor.shape[1]);
  if (!tensor.bytes.empty()) std::memcpy(matrix.values.data(), tensor.bytes.data(), tensor.bytes.size());
  return matrix;
}

}  // namespace microgpt::detail
