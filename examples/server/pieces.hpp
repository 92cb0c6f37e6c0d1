// From a request's tokens to pieces of its choices.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/choices.hpp"
#include "server/request.hpp"
#include "server/tools.hpp"

namespace server {

/// Such as chatcmpl-3k9x….
inline std::string new_id(std::string prefix) {
  constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyz0123456789";
  thread_local std::mt19937_64 generator{std::uint64_t{std::random_device{}()} << 32 |
                                         std::random_device{}()};
  for (int i = 0; i < 24; ++i) prefix += letters[generator() % letters.size()];
  return prefix;
}

/// Takes the tokens in a Submission's order: one choice after another.
class PieceMaker {
 public:
  /// Both must outlive it.
  PieceMaker(const Request& request, const microgpt::Tokenizer& tokenizer)
      : request_(request), spelled_(tokenizer) {}

  /// `sample` is the token's.
  void add(const microgpt::Token& token, const microgpt::Sample& sample) {
    if (pieces_.empty() || !in_choice_) pieces_.push_back({static_cast<int>(token.sample), !in_choice_});
    Piece& piece = pieces_.back();
    if (!in_choice_) begin(token, sample, piece);
    in_choice_ = !token.last;
    if (request_.draws) {
      ++counts_.completion;
      if (token.logprobs != nullptr) place(token.id, *token.logprobs, piece);
      if (sample.end_logprobs && !request_.is_chat) place(token.id, sample.end_logprobs, piece);
      write(token, piece);
    }
    if (token.last) piece.finish = finish_reason(sample.finish);
  }

  std::vector<Piece> take() { return std::exchange(pieces_, {}); }

  const TokenCounts& counts() const { return counts_; }

 private:
  static std::size_t characters(std::string_view text) {
    return std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xC0) != 0x80; });
  }

  void begin(const microgpt::Token& token, const microgpt::Sample& sample, Piece& piece) {
    const GivenPrompt& prompt = request_.prompts[token.sample / request_.options.samples];
    if (token.sample % request_.options.samples == 0) {
      counts_.prompt += static_cast<int>(prompt.ids.size());
      counts_.cached += sample.reused;
    }
    if (request_.answer_reader) answer_ = request_.answer_reader;
    calls_ = 0;
    if (request_.echoes)
      piece.text = prompt.text.value_or(std::string(token.text.substr(0, sample.reply_start)));
    if (!request_.options.logprobs || request_.is_chat) return;

    spelled_.clear();
    offset_ = 0;
    Piece unseen;
    for (std::size_t i = 0; i < prompt.ids.size(); ++i) {
      const bool is_scored = request_.echoes && i > 0;
      place(prompt.ids[i], is_scored ? std::optional(sample.prompt_logprobs.at(i - 1)) : std::nullopt,
            request_.echoes ? piece : unseen);
    }
    if (prompt.text) offset_ = characters(*prompt.text);  // which may spell out special tokens
  }

  void place(int id, std::optional<microgpt::TokenLogprobs> logprobs, Piece& piece) {
    piece.tokens.push_back({id, offset_, std::move(logprobs)});
    const std::size_t before = spelled_.text().size();
    spelled_.add(id);
    offset_ += characters(std::string_view(spelled_.text()).substr(before));
  }

  void write(const microgpt::Token& token, Piece& piece) {
    using Kind = microgpt::AnswerPart::Kind;
    if (!answer_) {
      piece.text += token.reply;
      return;
    }
    for (const auto& [kind, text, is_closed] : answer_->add(token)) {
      if (has_its_one_call()) return;
      if (kind != Kind::tool_call) {
        (kind == Kind::text ? piece.text : piece.thinking) += text;
      } else if (const std::optional<Json> function = parse_call(text)) {
        piece.calls.push_back(
            {{"index", calls_++}, {"id", new_id("call_")}, {"type", "function"}, {"function", *function}});
      } else {  // it is broken or cut off, and the client may still make something of it
        piece.text +=
            message(microgpt::detail::opens_call, text, is_closed ? microgpt::detail::closes_call : "");
      }
    }
  }

  bool has_its_one_call() const { return calls_ > 0 && !request_.calls_in_parallel; }

  const char* finish_reason(microgpt::Finish finish) const {
    if (has_its_one_call()) return "tool_calls";
    const bool is_whole =
        request_.draws && (finish == microgpt::Finish::end || finish == microgpt::Finish::stop);
    return !is_whole ? "length" : calls_ > 0 ? "tool_calls" : "stop";
  }

  const Request& request_;
  std::vector<Piece> pieces_;
  TokenCounts counts_;

  // Of the choice that is being read.
  bool in_choice_ = false;
  std::optional<microgpt::AnswerReader> answer_;
  int calls_ = 0;
  microgpt::TextStream spelled_;
  std::size_t offset_ = 0;
};

}  // namespace server
