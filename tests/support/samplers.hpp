#pragma once

#include <vector>

#include "microgpt_cuda/core/sampling.hpp"

namespace test {

/// What this program's sampler, the CPU's or the warp's, draws from `logits` for samples 0 to `count` - 1.
std::vector<int> draw_many(const std::vector<float>& logits, const microgpt::Sampling& sampling, int count);

}  // namespace test
