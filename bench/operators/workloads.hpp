// What the operators' rows run. It needs no CUDA, so that every build can name the rows.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "microgpt_cuda/core/elements.hpp"
#include "microgpt_cuda/core/norm.hpp"
#include "microgpt_cuda/core/paged_cache.hpp"
#include "microgpt_cuda/core/sampling.hpp"

namespace bench {

using Type = microgpt::ElementType;

/// Both outputs are written. LayerNorm has a bias.
struct NormShape {
  microgpt::NormKind kind;
  Type type;
  int rows;
  int width;
  bool f32_residual = false;
};

/// With no bias.
struct LinearShape {
  Type type;
  int m;
  int n;
  int k;
  bool kn = false;  ///< whether the weights are [k, n]
};

struct W4Shape {
  Type type;
  int m;
  int n;
  int k;
  int group_size = 128;
};

/// In f16, with half-split pairs over the whole head. Each sequence has an equal run of the tokens.
struct RopeShape {
  int tokens;
  int sequences = 1;
  microgpt::PageLayout layout = microgpt::PageLayout::nhd;
  int query_heads = 32;
  int kv_heads = 8;
  int head_size = 128;
  int page_size = 16;
  int first_position = 1000;
};

struct TopKShape {
  Type type;
  int rows;
  int vocabulary;
  int k;
};

/// From f32 logits.
struct SampleShape {
  int rows;
  int vocabulary;
  microgpt::Sampling sampling;
};

/// Another way to do a row's work.
struct Peer {
  std::string name;
  std::optional<double> microseconds;  ///< the median, unless it failed
  std::string failure;
};

struct OperatorTimes {
  std::vector<double> microseconds;  ///< of one call, in each timed run
  std::size_t bytes = 0;             ///< that one call has to read and write
  int sets = 0;                      ///< of inputs and outputs, which the calls take in turn
  std::vector<Peer> peers;
};

// In a build with CUDA. Each throws if the library's output is wrong.
OperatorTimes measure(const NormShape& shape);
OperatorTimes measure(const LinearShape& shape, bool with_peers = true);
OperatorTimes measure(const W4Shape& shape);
OperatorTimes measure(const RopeShape& shape);
OperatorTimes measure(const TopKShape& shape);
OperatorTimes measure(const SampleShape& shape);

/// The GB/s at which the GPU reads its memory, in each timed run.
/// It is measured once, whichever rows run.
const std::vector<double>& memory_read();

}  // namespace bench
