#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "microgpt_cuda/core/sampling.hpp"
#include "microgpt_cuda/ops/context.cuh"
#include "support/guarded.cuh"
#include "support/rounding.hpp"
#include "support/target.hpp"

namespace test {

using Enqueue = std::function<void(const microgpt::ops::Context&)>;

/// Runs an operator directly, and then from the same start by replaying a graph. Each run gets a poisoned
/// workspace of exactly `workspace_bytes`, and both must leave the same bits in `outputs`.
template <class... Outputs>
void run_both_ways(const Enqueue& enqueue, std::size_t workspace_bytes, const Outputs&... outputs) {
  const GuardedBytes memory(nullptr, 1, 1, static_cast<int>(workspace_bytes), aligned);
  const microgpt::ops::Workspace workspace{workspace_bytes == 0 ? nullptr : memory.address(),
                                           workspace_bytes};
  const auto results = [&] {
    memory.bytes();  // checks its guards
    return std::vector<GuardedBytes::Bytes>{outputs.bytes()...};
  };
  enqueue({nullptr, workspace});
  const auto direct = results();

  const microgpt::Graph graph = microgpt::capture([&](cudaStream_t stream) { enqueue({stream, workspace}); });
  memory.reset();
  (outputs.reset(), ...);
  microgpt::check(cudaGraphLaunch(graph.get(), nullptr), "replay a graph");
  const bool replay_gives_the_same_bits = results() == direct;
  CHECK(replay_gives_the_same_bits);
}

/// Checks that an operator refuses arguments that are sound but for one change.
template <class Op>
struct Refusals {
  std::string name;
  Op sound;
  void (*run)(const Op&, const microgpt::ops::Context&);

  /// The message must hold the operator's name and then `cause`.
  void operator()(const std::string& cause, const std::function<void(Op&)>& change) const {
    Op op = sound;
    change(op);
    check_throws<microgpt::ArgumentError>([&] { run(op, {}); }, {name + ": " + cause});
  }

  /// For arguments that need `bytes` of workspace.
  void bad_workspaces(std::size_t bytes) const {
    REQUIRE(bytes > 0);
    const microgpt::Buffer<char> memory(bytes + 4);
    const auto refuses = [&](microgpt::ops::Workspace workspace, const std::string& cause) {
      check_throws<microgpt::ArgumentError>([&] { run(sound, {nullptr, workspace}); }, {name + ": " + cause});
    };
    refuses({}, "workspace has 0 bytes, but needs " + std::to_string(bytes));
    refuses({memory.data(), bytes - 1}, "workspace has " + std::to_string(bytes - 1));
    refuses({nullptr, bytes}, "workspace is null");
    refuses({memory.data() + 4, bytes}, "workspace must be aligned");
  }
};

/// The first of `size`, `size` + 1024 and so on at which an operator needs a workspace, since several blocks
/// share the work. So a test reaches that path however the operator is tuned.
inline int first_shared_size(int size, const std::function<std::size_t(int)>& workspace_bytes) {
  while (workspace_bytes(size) == 0 && size < 1 << 16) size += 1024;
  return size;
}

/// Enough rows of logits that this GPU gives each to one block, and so needs no workspace.
template <class Op>
int rows_that_fill_the_gpu(Op op) {
  op.logits.rows = 3 * microgpt::detail::multiprocessors();  // so many that the blocks may be smaller
  while (workspace_bytes(op) > 0) ++op.logits.rows;
  return op.logits.rows;
}

/// What ops::sample draws from `logits` for samples 0 to `count` - 1. It is in ops/sample_test.cu.
std::vector<int> draw_with_operator(const std::vector<float>& logits, const microgpt::Sampling& sampling,
                                    int count);

}  // namespace test
