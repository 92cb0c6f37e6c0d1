// One request, from its submission to the last byte of its reply.
#pragma once

#include <chrono>
#include <ctime>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/pieces.hpp"

namespace server {

using Clock = std::chrono::steady_clock;

/// The engine draws on whether or not this reads, so a slow client holds nobody up. Destroying it frees
/// whatever work is left.
class Reply {
 public:
  Reply(Service& service, Request request, Clock::time_point arrival, std::function<bool()> client_has_left)
      : service_(service),
        request_(std::move(request)),
        arrival_(arrival),
        client_has_left_(std::move(client_has_left)),
        submission_(submit()),
        pieces_(request_, service.model().tokenizer),
        writer_(service.model().tokenizer, request_.is_chat, request_.options.logprobs.has_value()) {}
  Reply(const Reply&) = delete;
  Reply& operator=(const Reply&) = delete;
  ~Reply() { service_.metrics.count_request(pieces_.counts(), seconds(), finished_); }

  bool streams() const { return request_.streams; }

  /// The body. There is none if the client has left.
  std::optional<std::string> whole() {
    if (!await_token()) return std::nullopt;
    while (!submission_.done(patience)) {
      if (client_has_left_()) return std::nullopt;
    }
    read_ready_tokens();
    Json choices = Json::array();
    for (Piece& piece : pieces_.take()) choices.push_back(writer_.whole(std::move(piece)));
    return to_text(envelope(std::move(choices), usage()));
  }

  /// Sends server-sent events, until the last or until `send` returns false.
  void stream(const std::function<bool(const std::string&)>& send) {
    for (bool has_sent = false; await_token();) {
      if (has_sent) submission_.done(gathering);
      const std::string events = next_events();
      has_sent = has_sent || !events.empty();
      if (events.empty() ? client_has_left_() : !send(events)) return;
      if (finished_) return;
    }
  }

  static std::string event(const Json& data) { return "data: " + to_text(data) + "\n\n"; }

 private:
  /// How long to wait for the engine before looking whether the client is still there.
  static constexpr std::chrono::milliseconds patience{50};
  /// A GPU makes tokens faster than a client parses chunks. So after a stream's first token, those of this
  /// long share a chunk. The last never waits.
  static constexpr std::chrono::milliseconds gathering{5};

  microgpt::Submission submit() const {
    if (request_.prompts.size() == 1)
      return service_.engine.submit(request_.prompts[0].ids, request_.options);
    std::vector<microgpt::Prompt> each;
    for (const GivenPrompt& prompt : request_.prompts)
      each.insert(each.end(), request_.options.samples, prompt.ids);
    return service_.engine.submit(std::move(each), request_.options);
  }

  double seconds() const { return std::chrono::duration<double>(Clock::now() - arrival_).count(); }

  /// False if the client has left.
  bool await_token() {
    while (!submission_.ready(patience)) {
      if (client_has_left_()) return false;
    }
    if (!std::exchange(has_begun_, true)) service_.metrics.time_first_token(seconds());
    return true;
  }

  void read_ready_tokens() {
    while (!finished_ && submission_.ready()) {
      if (const std::optional<microgpt::Token> token = submission_.next()) {
        pieces_.add(*token, submission_.sample());
      } else {
        finished_ = true;
      }
    }
  }

  std::string next_events() {
    read_ready_tokens();
    std::string events;
    for (Piece& piece : pieces_.take()) {
      for (Json& choice : writer_.streamed(std::move(piece)))
        events += event(envelope(Json::array({std::move(choice)}), nullptr));
    }
    if (finished_ && request_.streams_usage) events += event(envelope(Json::array(), usage()));
    return finished_ ? events + "data: [DONE]\n\n" : events;
  }

  Json usage() const {
    const auto& [prompt, cached, completion] = pieces_.counts();
    return {{"prompt_tokens", prompt},
            {"completion_tokens", completion},
            {"total_tokens", prompt + completion},
            {"prompt_tokens_details", {{"cached_tokens", cached}}}};
  }

  Json envelope(Json choices, Json tokens) const {
    const char* kind = !request_.is_chat ? "text_completion"
                       : streams()       ? "chat.completion.chunk"
                                         : "chat.completion";
    Json all{{"id", id_}, {"object", kind}, {"created", created_}, {"model", service_.settings.model_name}};
    all["choices"] = std::move(choices);
    if (!streams() || request_.streams_usage) all["usage"] = std::move(tokens);
    return all;
  }

  Service& service_;
  const Request request_;
  const Clock::time_point arrival_;
  const std::function<bool()> client_has_left_;
  microgpt::Submission submission_;
  PieceMaker pieces_;
  const ChoiceWriter writer_;
  const std::string id_ = new_id(request_.is_chat ? "chatcmpl-" : "cmpl-");
  const std::time_t created_ = std::time(nullptr);
  bool has_begun_ = false;
  bool finished_ = false;
};

}  // namespace server
