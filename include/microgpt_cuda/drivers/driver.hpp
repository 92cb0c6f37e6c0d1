// What an Engine needs of a driver. Plain C++: the GPU drivers implement it in .cuh headers.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "microgpt_cuda/drivers/job.hpp"
#include "microgpt_cuda/model/model.hpp"

struct CUstream_st;  // what cudaStream_t points to

namespace microgpt {

/// Where a GPU driver runs.
struct Placement {
  std::optional<int> device;      ///< the calling thread's current GPU if not given
  CUstream_st* stream = nullptr;  ///< one of the driver's own if null; else it must outlive the driver
};

/// What is running, for people to read.
struct DriverInfo {
  std::string driver;  ///< "cpu", "naive", "graph" or "persistent"
  std::string kernel;  ///< the persistent driver's, else empty
  std::string gpu;     ///< its name, or empty on the CPU
  std::string reason;  ///< why this was chosen, where it was not asked for by name
};

/// Such as "persistent driver, folded kernel, on NVIDIA H100".
inline std::string describe(const DriverInfo& info) {
  return info.driver + " driver" + (info.kernel.empty() ? "" : ", " + info.kernel + " kernel") +
         (info.gpu.empty() ? "" : ", on " + info.gpu) + (info.reason.empty() ? "" : " (" + info.reason + ")");
}

/// Samples to make, already checked against the model.
struct Request {
  std::vector<int> prompt;
  int max_tokens = 1;
  int end_token = 0;
  std::uint64_t first_sample = 0;
  std::uint64_t samples = 1;
  Sampling sampling;

  /// The job for `count` of the samples, after the first `done`. It has no outputs yet.
  Job job(std::uint64_t done, int count) const {
    return {prompt.data(), static_cast<int>(prompt.size()), max_tokens, end_token, first_sample + done, count,
            sampling};
  }
};

class Driver {
 public:
  /// Takes a finished job, whose pointers are to host memory until it returns. False cancels the rest.
  using Sink = std::function<bool(const Job&)>;

  Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  /// Cuts `request` into jobs, and hands each to `sink` in order.
  virtual void generate(const Request& request, const Sink& sink) = 0;

  /// The logits after each of `tokens`: [tokens, vocabulary].
  virtual Matrix logits(const std::vector<int>& tokens) = 0;

  DriverInfo info;
};

/// Makes a driver, such as `cpu_driver` or `best_driver`. The model is valid and outlives the driver.
using DriverFactory = std::function<std::unique_ptr<Driver>(const Model&, const Placement&)>;

}  // namespace microgpt
