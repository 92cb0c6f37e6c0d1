// The token loop's bookkeeping, which the host and every kernel share.
#pragma once

#include <cstddef>
#include <cstdint>

#include "microgpt_cuda/core/macros.hpp"
#include "microgpt_cuda/core/sampling.hpp"

namespace microgpt::detail {

/// A run of consecutive samples. Its pointers are to the memory of whoever runs it.
struct Job {
  const int* prompt_ids = nullptr;
  /// Where each sample's prompt starts in `prompt_ids`, and last where they end: [samples + 1].
  /// Null where all samples have one prompt, of `shared_length` ids.
  const int* prompt_starts = nullptr;
  int shared_length = 0;
  int max_tokens = 0;  ///< at least 1
  int context = 0;     ///< no prompt is longer, and none is empty
  int end_token = 0;
  std::uint64_t first_sample = 0;
  int samples = 0;
  int streams = 1;  ///< how many of them are in flight at once
  Sampling sampling;

  /// Out, [samples, max_tokens]. A row stops early after `end_token`, after `no_token` for a failure, or
  /// where the context is full.
  int* tokens = nullptr;
  /// Out where it is not null, with a `max_tokens` of 1: a row of logits for each of `prompt_ids`.
  float* logits = nullptr;

  MICROGPT_HOST_DEVICE int* row(int sample) const {
    return tokens + static_cast<std::ptrdiff_t>(sample) * max_tokens;
  }
};

/// Where a stream stands in its job: the next step feeds `token` at `position`.
struct Cursor {
  int sample = 0;  ///< counted from the job's first
  int position = 0;
  int token = 0;
  int prompt_start = 0;
  int prompt_length = 0;
  int last_position = 0;  ///< where the token limit or the context ends the sample

  /// `sample` may be past the job's last. The cursor is then `done`, but still safe to step.
  MICROGPT_HOST_DEVICE static Cursor at_start(const Job& job, int sample = 0) {
    int start = 0;
    int length = job.shared_length;
    if (job.prompt_starts != nullptr) {
      const int* bounds = job.prompt_starts + (sample < job.samples ? sample : 0);
      start = bounds[0];
      length = bounds[1] - start;
    }
    const int positions = length + job.max_tokens - 1;  // the last token drawn is never fed
    return {sample, 0,      job.prompt_ids[start],
            start,  length, (positions < job.context ? positions : job.context) - 1};
  }

  MICROGPT_HOST_DEVICE bool done(const Job& job) const { return sample >= job.samples; }
  MICROGPT_HOST_DEVICE Draw draw(const Job& job) const { return {job.first_sample + sample, position}; }

  /// Which of the sample's new tokens this step draws; negative while the prompt still gives the next one.
  MICROGPT_HOST_DEVICE int slot() const { return position + 1 - prompt_length; }

  /// The token that follows this step: the prompt's, or else `drawn`.
  MICROGPT_HOST_DEVICE int next_token(const Job& job, int drawn) const {
    return slot() < 0 ? job.prompt_ids[prompt_start + position + 1] : drawn;
  }

  /// Where this step's logits go, in a job that asks for them.
  MICROGPT_HOST_DEVICE float* logits_row(const Job& job, int vocabulary) const {
    return job.logits + static_cast<std::ptrdiff_t>(prompt_start + position) * vocabulary;
  }

  /// Stores the token that this step drew.
  MICROGPT_HOST_DEVICE void record(const Job& job, int drawn) const {
    if (slot() >= 0) job.row(sample)[slot()] = drawn;
  }

  /// Whether the sample is complete once this step has drawn `drawn`, which is a token.
  MICROGPT_HOST_DEVICE bool ends_sample(const Job& job, int drawn) const {
    const bool end_drawn = slot() >= 0 && drawn == job.end_token;
    return position == last_position || end_drawn;
  }

  /// Moves on to the next step. After the end of a sample that is the first of sample `next_sample()`.
  template <class NextSample>
  MICROGPT_HOST_DEVICE void advance(const Job& job, int drawn, NextSample next_sample) {
    if (ends_sample(job, drawn == no_token ? job.end_token : drawn)) {
      *this = at_start(job, next_sample());
    } else {
      token = next_token(job, drawn);
      ++position;
    }
  }

  /// The same where the streams take the samples in turn.
  MICROGPT_HOST_DEVICE void advance(const Job& job, int drawn) {
    advance(job, drawn, [&] { return sample + job.streams; });
  }
};

}  // namespace microgpt::detail
