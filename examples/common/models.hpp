#pragma once

#include <string>
#include <vector>

#include "common/names.hpp"
#include "microgpt_cuda/io/load.hpp"

namespace programs {

/// The names of the types, and then of the formats from the widest down.
inline const std::vector<std::string> dtypes = [] {
  std::vector<std::string> names{"f32", "f16", "bf16"};
  for (int index = microgpt::detail::coded_formats - 1; index >= 0; --index)
    names.emplace_back(name(static_cast<microgpt::Format>(index)));
  return names;
}();

inline void set_dtype(microgpt::LoadOptions& options, const std::string& dtype) {
  using microgpt::ElementType;
  require_one_of("dtype", dtype, dtypes);
  for (const ElementType type : {ElementType::f32, ElementType::f16, ElementType::bf16}) {
    if (dtype == name(type)) options.type = type;
  }
  for (int index = 0; index < microgpt::detail::coded_formats; ++index) {
    const auto format = static_cast<microgpt::Format>(index);
    if (dtype == name(format)) options.format = format;
  }
}

/// The names model, which is compiled into the program.
inline microgpt::Model bundled_model(const microgpt::LoadOptions& options = {}) {
  static constexpr unsigned char bytes[] = {
#include "bundled_model.inc"
  };
  return microgpt::load_from_memory({reinterpret_cast<const char*>(bytes), sizeof bytes}, options);
}

}  // namespace programs
