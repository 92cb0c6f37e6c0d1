#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "microgpt_cuda/engine/overflow.hpp"
#include "microgpt_cuda/engine/sample.hpp"

namespace microgpt::detail {

/// Builds one sample after another from their tokens, on the thread that reads them.
class SampleWriter {
 public:
  /// `model` and `options` must outlive it.
  SampleWriter(const Model& model, const Options& options, Bounds bounds)
      : config_(model.config),
        letters_(options.stop.empty() && !options.own_text ? letters_of(model.tokenizer) : nullptr),
        ending_(model, options, bounds, /*wants_text=*/letters_ == nullptr) {}

  void begin(std::uint64_t number, const int* prompt, int length) {
    sample_.number = number;
    sample_.tokens.clear();
    sample_.text.clear();
    sample_.logprobs.clear();
    sample_.end_logprobs.reset();
    ending_.begin(prompt, length);
    for (int i = 0; i < length && letters_ != nullptr; ++i) spell(prompt[i]);
    complete_ = false;
    sample_.reply_start = settled_text().size();
    prompt_length_ = length;
    sent_ = 0;
  }

  /// After `begin`, as for Ending. The reply still starts after the whole prompt.
  void take_back(const int* prompt, int kept) {
    ending_.take_back(prompt, kept);
    prompt_length_ = kept;
  }

  /// Throws a NumericError for `no_token`.
  void add(int token, const TokenLogprobs* logprobs = nullptr) {
    if (token == no_token) fail();
    const bool ends = ending_.add(token);
    last_id_ = token;
    if (!ends || ending_.finish() != Finish::end) {
      sample_.tokens.push_back(token);
      if (letters_ != nullptr) spell(token);
      if (logprobs != nullptr) sample_.logprobs.push_back(*logprobs);
    } else if (logprobs != nullptr) {
      sample_.end_logprobs = *logprobs;
    }
    if (ends) end(ending_.finish());
  }

  void cancel() {
    last_id_ = no_token;
    end(Finish::cancelled);
  }

  /// True before the first `begin`, too.
  bool complete() const { return complete_; }

  /// How many tokens the sample in progress has.
  int length() const { return static_cast<int>(sample_.tokens.size()); }

  /// Its text and its finish are there once it is complete.
  Sample& sample() { return sample_; }

  /// The last token, with the text that has become final since the last call.
  Token take_token() {
    const std::string_view settled = settled_text();
    const std::size_t sent = std::exchange(sent_, settled.size());
    const bool has_logprobs = !sample_.logprobs.empty() && sample_.logprobs.back().token == last_id_;
    return {sample_.number,
            last_id_,
            settled.substr(sent),
            complete_,
            settled.substr(std::max(sent, sample_.reply_start)),
            has_logprobs ? &sample_.logprobs.back() : nullptr};
  }

 private:
  /// The tokens, if each is final as it stands. They then go straight into the sample, since a GPU makes
  /// names faster than they are copied out of a TextStream.
  static const std::string* letters_of(const Tokenizer& tokenizer) {
    const std::vector<std::string>& tokens = tokenizer.tokens();
    const auto is_ascii = [](const std::string& token) { return token.size() <= 1; };
    return tokenizer.is_characters() && std::all_of(tokens.begin(), tokens.end(), is_ascii) ? tokens.data()
                                                                                            : nullptr;
  }

  [[noreturn]] MICROGPT_COLD void fail() const {
    throw failed_draw(config_, {sample_.number, prompt_length_ + length() - 1});
  }

  void spell(int token) {
    if (!letters_[token].empty()) sample_.text.push_back(letters_[token][0]);
  }

  std::string_view settled_text() const {
    return complete_ || letters_ != nullptr ? sample_.text : ending_.settled_text();
  }

  /// Kept out of `end`, which is then inlined where microGPT's names are read by the million.
  [[gnu::noinline]] void take_final_text() { sample_.text = ending_.final_text(); }

  void end(Finish finish) {
    if (letters_ == nullptr) take_final_text();
    sample_.finish = finish;
    complete_ = true;
  }

  const Config& config_;
  const std::string* letters_;
  Ending ending_;
  Sample sample_;
  int prompt_length_ = 0;
  int last_id_ = no_token;
  std::size_t sent_ = 0;
  bool complete_ = true;
};

}  // namespace microgpt::detail
