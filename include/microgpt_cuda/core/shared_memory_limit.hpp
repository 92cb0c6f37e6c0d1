#pragma once

#include <cstddef>
#include <string>

#include "microgpt_cuda/core/errors.hpp"

namespace microgpt::detail {

/// Throws an UnsupportedError, in the name of `kernel`, if it needs more shared memory than there is.
inline void require_shared_memory(std::size_t needed, std::size_t available, const std::string& kernel) {
  if (needed <= available) return;
  throw UnsupportedError(message("the ", kernel, " kernel needs ", needed,
                                 " bytes of shared memory for this model, and this GPU gives a block ",
                                 available));
}

}  // namespace microgpt::detail
