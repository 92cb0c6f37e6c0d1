// A choice, or a piece of one, as the protocol's JSON.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/model/tokenizer.hpp"
#include "microgpt_cuda/runtime/logprobs.hpp"
#include "server/errors.hpp"

namespace server {

struct PlacedToken {
  int id;
  std::size_t offset;                               ///< in characters, from the prompt's start
  std::optional<microgpt::TokenLogprobs> logprobs;  ///< which a prompt's first token lacks
};

/// What a choice has gained since it was last sent.
struct Piece {
  int choice = 0;
  bool is_first = false;
  std::string text = {};
  std::string thinking = {};
  Json calls = Json::array();
  std::vector<PlacedToken> tokens = {};  ///< if the request asks for log-probabilities
  const char* finish = nullptr;

  bool has_news() const { return !text.empty() || !thinking.empty() || !calls.empty() || !tokens.empty(); }
};

class ChoiceWriter {
 public:
  ChoiceWriter(const microgpt::Tokenizer& tokenizer, bool is_chat, bool has_logprobs)
      : tokenizer_(tokenizer), is_chat_(is_chat), has_logprobs_(has_logprobs) {}

  Json whole(Piece piece) const {
    if (!is_chat_) return choice(piece, "text", piece.text);
    Json said{{"role", "assistant"}, {"content", piece.text}, {"refusal", nullptr}};
    if (piece.text.empty() && !piece.calls.empty()) said["content"] = nullptr;
    for (Json& call : piece.calls) call.erase("index");
    return choice(piece, "message", with_extras(said, piece));
  }

  /// One for each chunk of a stream. As at OpenAI, the role and the finish each have their own.
  std::vector<Json> streamed(Piece piece) const {
    std::vector<Json> choices;
    const char* key = is_chat_ ? "delta" : "text";
    const char* finish = std::exchange(piece.finish, nullptr);
    Piece bare{piece.choice};
    if (piece.is_first && is_chat_)
      choices.push_back(choice(bare, key, {{"role", "assistant"}, {"content", ""}}));
    if (piece.has_news()) {
      const Json content = piece.text.empty() ? Json::object() : Json{{"content", piece.text}};
      choices.push_back(choice(piece, key, is_chat_ ? with_extras(content, piece) : Json(piece.text)));
    }
    bare.finish = finish;
    if (finish != nullptr) choices.push_back(choice(bare, key, is_chat_ ? Json::object() : Json("")));
    return choices;
  }

 private:
  static Json with_extras(Json said, const Piece& piece) {
    if (!piece.thinking.empty()) said["reasoning_content"] = piece.thinking;
    if (!piece.calls.empty()) said["tool_calls"] = piece.calls;
    return said;
  }

  /// JSON has no infinity.
  static double finite(float logprob) { return std::max(logprob, -9999.F); }

  Json choice(const Piece& piece, const char* key, Json said) const {
    return {{"index", piece.choice},
            {key, std::move(said)},
            {"logprobs", !has_logprobs_ ? Json()
                         : is_chat_     ? chat_logprobs(piece)
                                        : text_logprobs(piece)},
            {"finish_reason", piece.finish == nullptr ? Json() : Json(piece.finish)}};
  }

  std::string bytes_of(int id) const {
    return tokenizer_.has_text(id) ? tokenizer_.tokens()[id] : tokenizer_.special_text(id).value_or("");
  }

  /// A token that is part of a character reads as "bytes:\xe2\x80".
  std::string name_of(int id) const {
    constexpr const char* digits = "0123456789abcdef";
    std::string bytes = bytes_of(id);
    if (microgpt::detail::utf8_length(bytes) == bytes.size()) return bytes;
    std::string name = "bytes:";
    for (const unsigned char byte : bytes) name += {'\\', 'x', digits[byte / 16], digits[byte % 16]};
    return name;
  }

  Json chat_entry(int id, float logprob) const {
    const std::string bytes = bytes_of(id);
    return {{"token", name_of(id)},
            {"logprob", finite(logprob)},
            {"bytes", std::vector<unsigned char>(bytes.begin(), bytes.end())}};
  }

  Json chat_logprobs(const Piece& piece) const {
    Json entries = Json::array();
    for (const PlacedToken& token : piece.tokens) {
      if (!token.logprobs) continue;
      Json best = Json::array();
      for (const auto& [id, logprob] : token.logprobs->top) best.push_back(chat_entry(id, logprob));
      entries.push_back(chat_entry(token.id, token.logprobs->logprob));
      entries.back()["top_logprobs"] = std::move(best);
    }
    return {{"content", std::move(entries)}, {"refusal", nullptr}};
  }

  /// The best tokens by their names, and then the one that is there.
  Json best_by_name(const microgpt::TokenLogprobs& logprobs) const {
    Json best = Json::object();
    for (const auto& [id, logprob] : logprobs.top) best.emplace(name_of(id), finite(logprob));
    best.emplace(name_of(logprobs.token), finite(logprobs.logprob));
    return best;
  }

  Json text_logprobs(const Piece& piece) const {
    Json columns{{"tokens", Json::array()},
                 {"token_logprobs", Json::array()},
                 {"top_logprobs", Json::array()},
                 {"text_offset", Json::array()}};
    for (const auto& [id, offset, logprobs] : piece.tokens) {
      columns["tokens"].push_back(name_of(id));
      columns["token_logprobs"].push_back(logprobs ? Json(finite(logprobs->logprob)) : Json());
      columns["top_logprobs"].push_back(logprobs ? best_by_name(*logprobs) : Json());
      columns["text_offset"].push_back(offset);
    }
    return columns;
  }

  const microgpt::Tokenizer& tokenizer_;
  bool is_chat_;
  bool has_logprobs_;
};

}  // namespace server
