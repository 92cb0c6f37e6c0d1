// From a driver's rows of tokens to samples.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "microgpt_cuda/drivers/driver.hpp"
#include "microgpt_cuda/engine/options.hpp"
#include "microgpt_cuda/engine/overflow.hpp"
#include "microgpt_cuda/engine/sample.hpp"

namespace microgpt::detail {

/// Builds one sample after another from the jobs that a driver hands over.
class SampleReader {
 public:
  /// Both must outlive it.
  SampleReader(const Model& model, const Options& options)
      : config_(model.config), stops_(options.stop), stream_(model.tokenizer), next_(options.first_sample) {
    for (const std::string& stop : stops_) {
      if (const auto id = model.tokenizer.special_id(stop)) stop_ids_.push_back(*id);
    }
    if (!model.tokenizer.is_characters() || !stops_.empty()) return;
    const std::vector<std::string>& tokens = model.tokenizer.tokens();
    const auto is_ascii = [](const std::string& token) { return token.size() <= 1; };
    if (std::all_of(tokens.begin(), tokens.end(), is_ascii)) letters_ = tokens.data();
  }

  /// Calls `on_token(id, last)` for each token of `job` that it has not read yet, until that returns false.
  template <class OnToken>
  Driver::Next read(const Job& job, OnToken on_token) {
    for (auto index = static_cast<int>(next_ - job.first_sample); index < job.samples; ++index, ++next_) {
      if (complete_) begin(job, index);
      for (const int* next = job.row(index) + sample_.tokens.size(); !complete_; ++next) {
        const int token = *next;
        if (token == Driver::not_drawn_yet) return Driver::Next::tokens;
        add(job, token);
        if (!on_token(token, complete_)) return Driver::Next::nothing;
      }
    }
    return Driver::Next::job;
  }

  /// The number of the last token's sample.
  std::uint64_t number() const { return sample_.number; }

  /// The part of its text that no later token can change, or make the start of a stop string.
  std::string_view settled_text() const {
    if (complete_ || letters_ != nullptr) return sample_.text;
    return std::string_view(stream_.text()).substr(0, std::min(stop_free_, stream_.settled()));
  }

  /// That sample, once it is complete or cancelled.
  const Sample& sample() const { return sample_; }

  void cancel() { complete(Finish::cancelled); }

 private:
  static constexpr std::size_t whole = std::string::npos;

  void begin(const Job& job, int index) {
    cursor_ = Cursor::at_start(job, index);
    cursor_.position = cursor_.prompt_length - 1;
    sample_.number = job.first_sample + index;
    sample_.tokens.clear();
    sample_.text.clear();
    stream_.clear();
    for (int i = 0; i < cursor_.prompt_length; ++i) spell(job.prompt_ids[cursor_.prompt_start + i]);
    stop_free_ = stops_.empty() ? whole : stream_.text().size();
    complete_ = false;
  }

  void spell(int token) {
    if (letters_ == nullptr) return stream_.add(token);
    if (!letters_[token].empty()) sample_.text.push_back(letters_[token][0]);
  }

  void add(const Job& job, int token) {
    if (token == no_token) throw failed_draw(config_, cursor_.draw(job));
    if (std::find(stop_ids_.begin(), stop_ids_.end(), token) != stop_ids_.end()) {
      sample_.tokens.push_back(token);
      return complete(Finish::stop);
    }
    if (config_.is_end(token)) return complete(Finish::end);
    sample_.tokens.push_back(token);
    spell(token);
    if (const std::size_t stop = stops_.empty() ? whole : find_stop(); stop != whole) {
      complete(Finish::stop);
      sample_.text.resize(stop);
    } else if (cursor_.position++ == cursor_.last_position) {
      complete(cursor_.position == job.context ? Finish::context : Finish::length);
    }
  }

  /// Where the first stop string starts, if there is one. If not, moves `stop_free_` on as far as it can go.
  std::size_t find_stop() {
    std::size_t first = whole;
    for (const std::string& stop : stops_) first = std::min(first, stream_.text().find(stop, stop_free_));
    if (first != whole) return first;
    const std::string_view settled = std::string_view(stream_.text()).substr(0, stream_.settled());
    const auto may_start_here = [&](std::string_view stop) {
      return stop.substr(0, settled.size() - stop_free_) == settled.substr(stop_free_);
    };
    while (stop_free_ < settled.size() && std::none_of(stops_.begin(), stops_.end(), may_start_here))
      ++stop_free_;
    return whole;
  }

  void complete(Finish finish) {
    if (letters_ == nullptr) {
      stream_.finish();
      sample_.text = stream_.text();
    }
    sample_.finish = finish;
    complete_ = true;
  }

  const Config& config_;
  const std::vector<std::string>& stops_;
  std::vector<int> stop_ids_;  // the stops that are special tokens, which no text shows
  TextStream stream_;
  // The tokens, where each is final as it stands. They then go straight into the sample, since a GPU makes
  // names faster than they are copied out of the stream.
  const std::string* letters_ = nullptr;
  std::uint64_t next_;  // the first sample that has not been read to its end
  Sample sample_;
  Cursor cursor_;
  std::size_t stop_free_ = whole;  // no stop string starts in this many bytes of the text
  bool complete_ = true;
};

}  // namespace microgpt::detail
