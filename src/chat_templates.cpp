// The one copy of Jinja in microgpt_cuda::engine. Only a program that reads a chat template links it.
#include "microgpt_cuda/io/chat_template.hpp"
#include "microgpt_cuda/io/compiled.hpp"

namespace microgpt::detail::compiled {

ChatTemplate read_chat_template(const Model& model, const TemplateOptions& options) {
  return microgpt::read_chat_template(model, options);
}

std::vector<Message> parse_messages(std::string_view json) { return microgpt::parse_messages(json); }

}  // namespace microgpt::detail::compiled
