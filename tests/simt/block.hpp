#pragma once

#include <cstddef>
#include <functional>

namespace simt {

/// The most that a block may have, as on an H100.
inline constexpr std::size_t max_shared_bytes = std::size_t{227} * 1024;

/// Runs `kernel` in each thread of block `blockIdx`. Returns false if they end up waiting for ever.
bool run_block(const std::function<void()>& kernel, std::size_t shared_bytes);

}  // namespace simt
