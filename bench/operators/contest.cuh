// Timing one of the library's operators and its peers on the same inputs.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "../statistics.hpp"
#include "checks.hpp"
#include "microgpt_cuda/ops/context.cuh"
#include "sets.cuh"
#include "timing.hpp"

namespace bench {

/// Times `run(set, context)`, which moves `bytes`. Its first peer is itself with no overlap between launches,
/// which the other peers lack too.
template <class Run>
OperatorTimes time_operator(const Trial& trial, std::size_t bytes, std::size_t workspace_bytes, Run run) {
  const Buffer<std::byte> workspace(workspace_bytes);
  const auto time = [&](bool overlap) {
    const auto call = [&](int set, cudaStream_t stream) {
      run(set, ops::Context{stream, {workspace.data(), workspace_bytes}, overlap});
    };
    return time_calls(trial, call, Length::all_sets);
  };
  return {time(true), bytes, trial.sets, {{"no overlap", median(time(false)), ""}}};
}

/// The fastest of `candidates` that is right. Where none is, the peer has failed and the row goes on.
inline Peer time_peer(const Trial& trial, const std::string& name, const std::vector<Call>& candidates) {
  Peer peer{name, std::nullopt, "it has no kernel for this shape"};
  for (const Call& call : candidates) {
    try {
      const double microseconds = median(time_calls(trial, call, Length::limited));
      peer.microseconds = std::min(microseconds, peer.microseconds.value_or(microseconds));
    } catch (const Error& error) {
      peer.failure = error.what();
    }
  }
  return peer;
}

}  // namespace bench
