#pragma once

#include <functional>
#include <string>
#include <vector>

#include "timing.hpp"
#include "workloads.hpp"

namespace bench {

/// One set of a projection's matrices, each aligned to 256 bytes.
struct Operands {
  void* out;
  const void* x;
  const void* weights;
};

struct LibraryPeer {
  std::string name;
  std::vector<Call> candidates;
};

/// cuBLAS and cuBLASLt, with fp32 sums and no TF32. None in a build without them.
std::vector<LibraryPeer> cublas_peers(const LinearShape& shape,
                                      const std::function<Operands(int set)>& operands);

}  // namespace bench
