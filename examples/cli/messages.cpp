// From the arguments to a chat template, and to the prompt that it makes of a file of messages.
#include "cli/commands.hpp"
#include "microgpt_cuda/io/chat_template.hpp"
#include "microgpt_cuda/io/file.hpp"

namespace cli {

microgpt::TemplateOptions template_options(const Arguments& arguments) {
  microgpt::TemplateOptions options{arguments.template_arguments};
  if (arguments.chat_template == "-")
    throw microgpt::ArgumentError("--chat-template cannot be standard input; give a file");
  if (arguments.chat_template) options.source = read_text(*arguments.chat_template);
  return options;
}

ChatPrompt read_messages(const Arguments& arguments, const microgpt::Model& model, Length length) {
  const microgpt::ChatTemplate chat_template =
      microgpt::read_chat_template(model, template_options(arguments));
  const std::string path = arguments.messages.value_or("-");
  const std::string json = read_text(path);
  return microgpt::detail::naming("cannot use " + name_of(path) + " as messages", [&] {
    const std::vector<microgpt::Message> messages = microgpt::parse_messages(json);
    if (length == Length::any) return ChatPrompt{chat_template.ids(messages), {}};
    const auto rendered = microgpt::detail::render_prompt(chat_template, messages);
    microgpt::detail::require_short(rendered.text, model, "shorten them");
    const microgpt::Prompt prompt = microgpt::detail::encode_prompt(chat_template, rendered);
    return ChatPrompt{prompt.ids(model), chat_template.end_of_turn()};
  });
}

}  // namespace cli
