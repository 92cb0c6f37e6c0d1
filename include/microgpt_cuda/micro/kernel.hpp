// What an Engine needs of one of microGPT's own kernels, which take whole jobs. Plain C++.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "microgpt_cuda/micro/job.hpp"
#include "microgpt_cuda/model/matrix.hpp"
#include "microgpt_cuda/runtime/ending.hpp"
#include "microgpt_cuda/runtime/info.hpp"

namespace microgpt::detail {

/// Samples to make, already checked against the model. Job says what the members mean.
struct Order {
  std::vector<int> prompt_ids;
  std::vector<int> prompt_starts;  ///< empty where all samples have one prompt
  Bounds bounds;
  int end_token = 0;
  std::uint64_t first_sample = 0;
  std::uint64_t samples = 1;
  int streams = 0;  ///< the most in flight at once; 0 sets no limit
  Sampling sampling;
  bool eager = false;  ///< whether tokens are wanted before their sample is complete

  /// The most samples that can be in flight at once.
  std::uint64_t parallelism() const {
    return streams == 0 ? samples : std::min<std::uint64_t>(streams, samples);
  }

  /// That of the sample after the first `done`.
  std::vector<int> prompt(std::uint64_t done) const {
    if (prompt_starts.empty()) return prompt_ids;
    return {prompt_ids.begin() + prompt_starts[done], prompt_ids.begin() + prompt_starts[done + 1]};
  }

  /// The job, for one stream, of up to `count` of the samples after the first `done`. It has no outputs yet.
  Job job(std::uint64_t done, int count) const {
    Job job;
    job.prompt_ids = prompt_ids.data();
    job.prompt_starts = prompt_starts.empty() ? nullptr : &prompt_starts[done];
    job.shared_length = static_cast<int>(prompt_ids.size());
    job.max_tokens = bounds.max_tokens;
    job.context = bounds.context;
    job.end_token = end_token;
    job.first_sample = first_sample + done;
    job.samples = static_cast<int>(std::min<std::uint64_t>(count, samples - done));
    job.sampling = sampling;
    return job;
  }
};

/// One thread may use it at a time.
class Kernel {
 public:
  /// What a sink wants next.
  enum class Next {
    tokens,   ///< more of this job, if it is unfinished
    job,      ///< it has all that it wants of this one
    nothing,  ///< cancel the rest
  };

  /// Takes a finished job, whose pointers are to host memory until it returns.
  /// For an eager order it may first get the job unfinished, more than once, with `not_drawn_yet` after the
  /// last token.
  using Sink = std::function<Next(const Job&)>;
  static constexpr int not_drawn_yet = no_token - 1;

  Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  virtual ~Kernel() = default;

  /// Cuts `order` into jobs, and hands each to `sink` in order.
  virtual void generate(const Order& order, const Sink& sink) = 0;

  /// Writes the rows of all the samples to `tokens`, which is GPU memory.
  virtual void generate_into(const Order& order, int* tokens) = 0;

  /// The logits after each of the prompts' ids: [ids, vocabulary]. The order has a sample for each prompt.
  virtual Matrix logits(const Order& order) = 0;

  /// The same, left in `out`, which is GPU memory.
  virtual void logits_into(const Order& order, MatrixView<float> out) = 0;

  DriverInfo info;
};

using MakeKernel = std::function<std::unique_ptr<Kernel>()>;

}  // namespace microgpt::detail
