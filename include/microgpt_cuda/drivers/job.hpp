// The token loop's bookkeeping, which the host and every kernel share.
#pragma once

#include <cstddef>
#include <cstdint>

#include "microgpt_cuda/core/macros.hpp"
#include "microgpt_cuda/core/sampling.hpp"

namespace microgpt {

/// A run of consecutive samples from one prompt. Its pointers are to the memory of whoever runs it.
struct Job {
  const int* prompt = nullptr;
  int prompt_length = 0;  ///< at least 1
  int max_tokens = 0;     ///< at least 1, and prompt_length + max_tokens - 1 is at most the context
  int end_token = 0;
  std::uint64_t first_sample = 0;
  int samples = 0;
  Sampling sampling;

  /// Out, [samples, max_tokens]. A row stops early after `end_token`, or after `no_token` for a failure.
  int* tokens = nullptr;
  /// Out where it is not null, for a job of one sample: [positions fed, vocabulary].
  float* logits = nullptr;

  MICROGPT_HOST_DEVICE int* row(int sample) const {
    return tokens + static_cast<std::ptrdiff_t>(sample) * max_tokens;
  }
};

namespace detail {

/// Where a stream stands in its job: the next step feeds `token` at `position`.
struct Cursor {
  int sample = 0;  ///< counted from the job's first
  int position = 0;
  int token = 0;

  MICROGPT_HOST_DEVICE static Cursor at_start(const Job& job, int sample = 0) {
    return {sample, 0, job.prompt[0]};
  }

  MICROGPT_HOST_DEVICE bool done(const Job& job) const { return sample >= job.samples; }
  MICROGPT_HOST_DEVICE Draw draw(const Job& job) const { return {job.first_sample + sample, position}; }

  /// Which of the sample's new tokens this step draws; negative while the prompt still gives the next one.
  MICROGPT_HOST_DEVICE int slot(const Job& job) const { return position + 1 - job.prompt_length; }

  /// Stores the token that this step drew.
  MICROGPT_HOST_DEVICE void record(const Job& job, int drawn) const {
    if (slot(job) >= 0) job.row(sample)[slot(job)] = drawn;
  }

  /// Whether the sample is complete once this step has drawn `drawn`.
  MICROGPT_HOST_DEVICE bool ends_sample(const Job& job, int drawn) const {
    const bool full = slot(job) + 1 == job.max_tokens;
    const bool end_drawn = slot(job) >= 0 && drawn == job.end_token;
    return full || end_drawn;
  }

  /// Where the stream stands after this step.
  MICROGPT_HOST_DEVICE Cursor after(const Job& job, int drawn) const {
    const bool ends = ends_sample(job, drawn == no_token ? job.end_token : drawn);
    const int next = ends ? 0 : position + 1;
    return {ends ? sample + 1 : sample, next, next < job.prompt_length ? job.prompt[next] : drawn};
  }
};

}  // namespace detail
}  // namespace microgpt
