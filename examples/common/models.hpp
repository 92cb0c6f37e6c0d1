#pragma once

#include "microgpt_cuda/io/load.hpp"

namespace programs {

/// The names model, which is compiled into the program.
inline microgpt::Model bundled_model(const microgpt::LoadOptions& options = {}) {
  static constexpr unsigned char bytes[] = {
#include "bundled_model.inc"
  };
  return microgpt::load_from_memory({reinterpret_cast<const char*>(bytes), sizeof bytes}, options);
}

}  // namespace programs
