// What an Engine needs of a driver. Plain C++: the GPU drivers implement it in .cuh headers.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "microgpt_cuda/micro/job.hpp"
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
  std::string notice;  ///< what has slowed it down and can be mended, if anything
};

/// Such as "persistent driver, folded kernel, on NVIDIA H100".
inline std::string describe(const DriverInfo& info) {
  return info.driver + " driver" + (info.kernel.empty() ? "" : ", " + info.kernel + " kernel") +
         (info.gpu.empty() ? "" : ", on " + info.gpu) +
         (info.reason.empty() ? "" : " (" + info.reason + ")") +
         (info.notice.empty() ? "" : "; " + info.notice);
}

namespace detail {

/// Samples to make, already checked against the model. Job says what the members mean.
struct Request {
  std::vector<int> prompt_ids;
  std::vector<int> prompt_starts;  ///< empty where all samples have one prompt
  int max_tokens = 1;
  int context = 1;
  int end_token = 0;
  std::uint64_t first_sample = 0;
  std::uint64_t samples = 1;
  int streams = 0;  ///< the most in flight at once; 0 sets no limit
  Sampling sampling;
  float repetition_penalty = 1;  ///< as in Options
  bool eager = false;            ///< whether the sink wants tokens before their sample is complete

  /// The most samples that can be in flight at once.
  std::uint64_t parallelism() const {
    return streams == 0 ? samples : std::min<std::uint64_t>(streams, samples);
  }

  /// The job, for one stream, of up to `count` of the samples after the first `done`. It has no outputs yet.
  Job job(std::uint64_t done, int count) const {
    Job job;
    job.prompt_ids = prompt_ids.data();
    job.prompt_starts = prompt_starts.empty() ? nullptr : &prompt_starts[done];
    job.shared_length = static_cast<int>(prompt_ids.size());
    job.max_tokens = max_tokens;
    job.context = context;
    job.end_token = end_token;
    job.first_sample = first_sample + done;
    job.samples = static_cast<int>(std::min<std::uint64_t>(count, samples - done));
    job.sampling = sampling;
    return job;
  }
};

inline bool penalizes(const Request& request) { return request.repetition_penalty != 1; }

inline double log_probability(const float* logits, int vocabulary, int token) {
  const double highest = *std::max_element(logits, logits + vocabulary);
  double total = 0;
  for (int i = 0; i < vocabulary; ++i) total += std::exp(logits[i] - highest);
  return logits[token] - highest - std::log(total);
}

/// One sequence, whose KV cache lasts from call to call. Its driver outlives it.
class Sequence {
 public:
  Sequence() = default;
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;
  virtual ~Sequence() = default;

  /// The logits after the last of `ids`. The first `known` are as in earlier calls, and at least one is
  /// new.
  virtual std::vector<float> feed(const std::vector<int>& ids, int known) = 0;
};

class Driver {
 public:
  /// What a sink wants next.
  enum class Next {
    tokens,   ///< more of this job, if it is unfinished
    job,      ///< it has all that it wants of this one
    nothing,  ///< cancel the rest
  };

  /// Takes a finished job, whose pointers are to host memory until it returns.
  /// It may first get the job unfinished, as it does for an eager request, and more than once, with
  /// `not_drawn_yet` after the last token.
  using Sink = std::function<Next(const Job&)>;
  static constexpr int not_drawn_yet = no_token - 1;

  Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  virtual ~Driver() = default;

  /// Cuts `request` into jobs, and hands each to `sink` in order.
  virtual void generate(const Request& request, const Sink& sink) = 0;

  /// Writes the rows of all the samples to `tokens`, which is in the memory of the driver's device.
  virtual void generate_into(const Request& request, int* tokens) = 0;

  /// The logits after each of the prompts' ids: [ids, vocabulary]. The request has a sample for each prompt.
  virtual Matrix logits(const Request& request) = 0;

  /// The same, left in `out`, which is in the memory of the driver's device.
  virtual void logits_into(const Request& request, MatrixView<float> out) = 0;

  /// Takes the next rows of logits, and says whether to go on.
  using LogitsSink = std::function<bool(const Matrix&)>;

  /// The same, handed to `sink` in order. A driver for large models hands over a few rows at a time.
  virtual void stream_logits(const Request& request, const LogitsSink& sink) { sink(logits(request)); }

  /// For each row of those logits, the log-probability of its entry of `targets`.
  virtual std::vector<double> log_probabilities(const Request& request, const std::vector<int>& targets) {
    const Matrix all = logits(request);
    std::vector<double> result(all.rows);
    for (int row = 0; row < all.rows; ++row)
      result[row] = log_probability(all.row(row), all.columns, targets[row]);
    return result;
  }

  /// A sequence with room for `context` tokens.
  virtual std::unique_ptr<Sequence> open(int context) = 0;

  /// Records why this driver was chosen.
  virtual void explain(const std::string& reason) { info.reason = reason; }

  DriverInfo info;
};

}  // namespace detail

/// What a factory hands to an Engine. Its members are the Engine's business, and may change.
using detail::Driver;

/// Makes a driver, such as `cpu_driver` or `best_driver`. The model is valid and outlives the driver.
using DriverFactory = std::function<std::unique_ptr<Driver>(const Model&, const Placement&)>;

}  // namespace microgpt
