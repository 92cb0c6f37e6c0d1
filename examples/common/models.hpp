#pragma once

#include <string>
#include <vector>

#include "common/names.hpp"
#include "microgpt_cuda/io/load.hpp"

namespace programs {

inline const std::vector<std::string> dtypes{"f32", "f16", "bf16", "w8", "w4g32", "w4"};

/// One of those names either a type or a format.
inline void set_dtype(microgpt::LoadOptions& options, const std::string& dtype) {
  using microgpt::ElementType;
  using microgpt::Format;
  require_one_of("dtype", dtype, dtypes);
  for (const ElementType type : {ElementType::f32, ElementType::f16, ElementType::bf16}) {
    if (dtype == name(type)) options.type = type;
  }
  for (const Format format : {Format::w8, Format::w4g32, Format::w4}) {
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
