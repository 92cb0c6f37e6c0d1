// The operators for tensors whose types are known only at run time. ops.py describes their arguments.
#pragma once

#include <optional>

#include "microgpt_cuda/core/sampling.hpp"
#include "tensors.hpp"

namespace python {

void residual_norm(const Call& call, bool centres, float epsilon);
void linear(const Call& call, bool is_kn);
void linear_w4(const Call& call, int group_size);
void rope_append(const Call& call, bool is_hnd, bool interleaves, float amplitude, float epsilon);
void attention(const Call& call, bool is_hnd, std::optional<float> scale, std::optional<int> context,
               int window, std::optional<int> longest_run);
void softmax_top_k(const Call& call);
void sample(const Call& call, const microgpt::Sampling& sampling);

}  // namespace python
