// What all requests share.
#pragma once

#include <algorithm>
#include <ctime>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "common/lazy_grammars.hpp"
#include "microgpt_cuda/answer.hpp"
#include "microgpt_cuda/io/chat_template.hpp"
#include "server/fields.hpp"
#include "server/metrics.hpp"
#include "server/server.hpp"

namespace server {

/// Whether it tells the model to call tools as JSON between <tool_call> markers.
inline bool asks_for_json_calls(const microgpt::ChatTemplate& chat_template) try {
  const std::string prompt = chat_template.text({{"user", "Hello"}});
  return prompt.find("\"arguments\"", prompt.find(microgpt::detail::opens_call)) != std::string::npos;
} catch (const microgpt::Error&) {
  return false;
}

/// A chat template with its arguments.
struct ChatForm {
  std::string arguments;
  std::time_t read_at;
  microgpt::ChatTemplate chat_template;
  std::optional<std::string> end_of_turn = chat_template.end_of_turn();
  bool teaches_calls = asks_for_json_calls(chat_template);
};

/// Any number of threads may use it.
class Service {
 public:
  Service(microgpt::Engine& its_engine, Settings its_settings)
      : engine(its_engine),
        settings(std::move(its_settings)),
        template_arguments(settings.chat_template.arguments.empty()
                               ? Json::object()
                               : parse_object(settings.chat_template.arguments, "--template-args")) {
    if (template_arguments.contains("tools"))
      throw microgpt::ArgumentError("--template-args holds 'tools', which a server takes from each request");
  }

  microgpt::Engine& engine;
  const Settings settings;
  const Json template_arguments;  ///< that each request starts from
  const std::time_t started = std::time(nullptr);
  Metrics metrics;
  programs::LazyGrammars grammars{engine.model()};

  const microgpt::Model& model() const { return engine.model(); }

  int max_choices() const {
    return std::min(limits::choices,
                    settings.capacity.running + std::min(settings.capacity.waiting, limits::choices));
  }

  /// Reading one takes milliseconds, so the latest are kept. Each lasts a minute, as it may show the date.
  std::shared_ptr<const ChatForm> chat_form(const std::string& arguments) {
    constexpr std::size_t kept = 16;
    const std::time_t now = std::time(nullptr);
    std::unique_lock lock(forms_mutex_);
    for (const auto& form : forms_) {
      if (now - form->read_at < 60 && form->arguments == arguments) return form;
    }
    lock.unlock();
    auto form = std::make_shared<const ChatForm>(ChatForm{
        arguments, now, microgpt::read_chat_template(model(), {arguments, settings.chat_template.source})});
    lock.lock();
    forms_.push_front(form);
    forms_.resize(std::min(forms_.size(), kept));
    return form;
  }

 private:
  std::mutex forms_mutex_;
  std::deque<std::shared_ptr<const ChatForm>> forms_;
};

}  // namespace server
