// A conversation with a model that was tuned for chat. docs/chat.md has the rules. Plain C++.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/engine.hpp"
#include "microgpt_cuda/io/chat_template.hpp"

namespace microgpt {

/// `options` for a prompt that a chat template made. The new text is a text of its own, and stops at the
/// template's `end_of_turn`, which a model's configs may have forgotten.
inline Options for_answer(Options options, const Model& model,
                          const std::optional<std::string>& end_of_turn) {
  options.own_text = true;
  if (!end_of_turn) return options;
  if (const std::optional<int> id = model.tokenizer.special_id(*end_of_turn)) {
    options.end_tokens.push_back(*id);
  } else {
    options.stop.push_back(*end_of_turn);
  }
  return options;
}

struct ChatOptions {
  std::optional<std::string> system = {};  ///< the system prompt; with none, a template may write its own
  TemplateOptions chat_template = {};
  int context = 0;  ///< the most tokens in the conversation; 0 is the model's context
};

/// The messages so far, and a session that keeps their KV cache. Each answer renders them all again, and
/// feeds only from the first token that differs. Move-only, for one thread at a time, and it may outlive its
/// engine.
class Chat {
 public:
  /// Gets each piece of an answer in `token.text`. Returning false ends the answer, and the chat goes on.
  using OnToken = std::function<bool(const Token&)>;

  /// How answers are drawn. It starts as the model's own options, with no limit on tokens but the context.
  Options options;

  /// Throws as `read_chat_template` does. That is an argument so that one program can have files both with
  /// and without the compiled library; leave it out.
  explicit Chat(Engine& engine, const ChatOptions& setup = {},
                decltype(&read_chat_template) read = read_chat_template)
      : options(default_options(engine.model())),
        model_(&engine.model()),
        context_(setup.context == 0 ? model_->config.context : setup.context),
        session_(engine.session(context_)),
        template_(read(*model_, setup.chat_template)),
        end_of_turn_(template_.end_of_turn()) {
    options.samples = 1;
    options.max_tokens = context_;
    if (setup.system) messages_.push_back({"system", *setup.system});
  }

  /// Adds a user's message, and draws and adds the answer. The sample's text is the answer alone.
  /// If this throws, the messages stay as they were.
  Sample say(std::string text, const OnToken& on_token = {}) {
    return answer({{"user", std::move(text)}}, on_token);
  }

  /// The same for any messages, such as the results of tools, or for none.
  Sample answer(const std::vector<Message>& added, const OnToken& on_token = {}) {
    const Options answering = for_answer(options, *model_, end_of_turn_);
    detail::validate_for(answering, *model_);
    for (const Message& each : added) detail::require_short(each.content, *model_, "shorten it");
    std::vector<Message> messages = messages_;
    messages.insert(messages.end(), added.begin(), added.end());
    const std::size_t offered = messages.size();
    session_.assign(fitting_ids(messages));
    Sample sample = on_token ? session_.stream(answering, on_token) : session_.generate(answering);
    forgotten_ += offered - messages.size();
    messages.push_back({"assistant", sample.text});
    messages_ = std::move(messages);
    return sample;
  }

  /// Those that the next answer starts from. They may be changed, as to restore a chat or to take a turn
  /// back.
  std::vector<Message>& messages() { return messages_; }
  const std::vector<Message>& messages() const { return messages_; }

  /// How many messages have been dropped to make room.
  std::size_t forgotten() const { return forgotten_; }

  /// The last prompt, and all that was drawn after it.
  const std::vector<int>& tokens() const { return session_.tokens(); }

 private:
  /// Drops the fewest of the oldest turns that leave a prompt of at most `most_ids`, but never the last turn.
  /// A turn is a user's message with all that answers it.
  void drop_oldest_turns(std::vector<Message>& messages, std::size_t most_ids) const {
    std::vector<std::size_t> turns;
    for (std::size_t index = 0; index < messages.size(); ++index) {
      if (messages[index].role == "user") turns.push_back(index);
    }
    if (turns.empty()) return;
    const auto kept_from = [&](std::size_t turn) {
      std::vector<Message> kept(messages.begin(), messages.begin() + turns.front());
      kept.insert(kept.end(), messages.begin() + turn, messages.end());
      return kept;
    };
    const auto is_too_long = [&](std::size_t turn) {
      return template_.ids(kept_from(turn)).size() > most_ids;
    };
    messages = kept_from(*std::partition_point(turns.begin(), turns.end() - 1, is_too_long));
  }

  /// The prompt, once `messages` leave room for an answer. Dropping a turn costs the KV cache of all that
  /// follows it, so enough go at once that it is seldom needed.
  std::vector<int> fitting_ids(std::vector<Message>& messages) const {
    const std::size_t context = context_;
    const std::size_t room = std::clamp(context_ / 4, 1, detail::token_limit(options, *model_));
    std::vector<int> ids = template_.ids(messages);
    if (ids.size() + room <= context) return ids;
    drop_oldest_turns(messages, context / 2);
    ids = template_.ids(messages);
    if (ids.size() < context) return ids;
    throw ArgumentError(detail::message("the last turn and any system prompt are ", ids.size(),
                                        " tokens, which leave no room for an answer in the context of ",
                                        context, "; shorten them"));
  }

  const Model* model_;  // which the session keeps alive
  int context_;
  Session session_;
  ChatTemplate template_;
  std::optional<std::string> end_of_turn_;
  std::vector<Message> messages_;
  std::size_t forgotten_ = 0;
};

}  // namespace microgpt
