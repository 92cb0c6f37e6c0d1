// What an Engine returns, and how it reads that from a driver's rows of tokens.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/drivers/driver.hpp"

namespace microgpt {

/// Why a sample stopped.
enum class Finish {
  end,        ///< the model drew its end token
  length,     ///< it reached `Options::max_tokens`
  context,    ///< it filled the context
  cancelled,  ///< a streaming callback returned false
};

constexpr const char* name(Finish finish) {
  constexpr const char* names[] = {"end", "length", "context", "cancelled"};
  return names[static_cast<int>(finish)];
}

struct Sample {
  std::uint64_t number = 0;
  std::string text;         ///< the prompt's included
  std::vector<int> tokens;  ///< the new ids, without the end token
  Finish finish = Finish::end;

  /// How many tokens were drawn, the end token included.
  std::size_t drawn() const { return tokens.size() + (finish == Finish::end ? 1 : 0); }
};

/// One drawn token, as a streaming callback gets it.
struct Token {
  std::uint64_t sample;  ///< its sample's number
  int id;
  /// The text that is now final, in whole characters: a sample's pieces add up to its `text`, so the first
  /// includes the prompt. Valid until the callback returns.
  std::string_view text;
  bool last;  ///< whether it ends its sample
};

namespace detail {

/// Builds one sample after another from the jobs that a driver hands over.
class SampleReader {
 public:
  SampleReader(const Tokenizer& tokenizer, std::uint64_t first_sample)
      : tokenizer_(tokenizer), next_(first_sample) {}

  /// The sample in progress, whose finish is `cancelled` until it has another, or else the last one.
  const Sample& sample() const { return sample_; }

  /// Calls `on_token(id, last)` for each token of `job` that it has not read yet, until that returns false.
  template <class OnToken>
  bool read(const Job& job, OnToken on_token) {
    for (auto index = static_cast<int>(next_ - job.first_sample); index < job.samples; ++index, ++next_) {
      if (complete_) begin(job, index);
      while (!complete_) {
        const int token = job.row(index)[cursor_.slot()];
        if (token == Driver::not_drawn_yet) return true;
        add(job, token);
        if (!on_token(token, complete_)) return false;
      }
    }
    return true;
  }

 private:
  void begin(const Job& job, int index) {
    cursor_ = Cursor::at_start(job, index);
    cursor_.position = cursor_.prompt_length - 1;
    sample_.number = job.first_sample + index;
    sample_.finish = Finish::cancelled;
    sample_.tokens.clear();
    sample_.text.clear();
    for (int i = 0; i < cursor_.prompt_length; ++i)
      tokenizer_.append(sample_.text, job.prompt_ids[cursor_.prompt_start + i]);
    complete_ = false;
  }

  void add(const Job& job, int token) {
    if (token == no_token) {
      throw NumericError(message("the logits of sample ", sample_.number, " at position ", cursor_.position,
                                 " are NaN or all minus infinity; the model's weights are too large"));
    }
    complete_ = cursor_.ends_sample(job, token);
    ++cursor_.position;
    if (token == job.end_token) {
      sample_.finish = Finish::end;
      return;
    }
    sample_.tokens.push_back(token);
    tokenizer_.append(sample_.text, token);
    if (complete_) sample_.finish = cursor_.position == job.context ? Finish::context : Finish::length;
  }

  const Tokenizer& tokenizer_;
  std::uint64_t next_;  // the first sample that has not been read to its end
  Sample sample_;
  Cursor cursor_;
  bool complete_ = true;
};

}  // namespace detail
}  // namespace microgpt
