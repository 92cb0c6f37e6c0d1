// A conversation in the terminal, or with a program at the other end of two pipes.
#include "microgpt_cuda/chat.hpp"

#include <unistd.h>

#include <cstdio>
#include <iostream>

#include "cli/commands.hpp"
#include "cli/output.hpp"
#include "cli/signals.hpp"
#include "microgpt_cuda/io/file.hpp"
#include "microgpt_cuda/io/text.hpp"

namespace cli {
namespace {

namespace detail = microgpt::detail;

constexpr std::size_t max_line_bytes = std::size_t{1} << 24;

/// The next line of standard input, without its LF, CRLF or CR; or nothing at the end. It reads no further,
/// so the LF of a CRLF is an empty line of its own.
std::optional<std::string> read_line() {
  std::string line;
  int byte = std::getchar();
  for (; byte != EOF && byte != '\n' && byte != '\r'; byte = std::getchar()) {
    line += static_cast<char>(byte);
    if (line.size() > max_line_bytes)
      detail::require_at_most(line.size(), max_line_bytes, "a line of standard input");
  }
  if (std::ferror(stdin) != 0)
    throw microgpt::Error("cannot read standard input: " + detail::system_reason());
  if (byte == EOF && line.empty()) return std::nullopt;
  if (detail::has_utf16_mark(line)) throw microgpt::Error("standard input is UTF-16; send a chat UTF-8");
  return detail::decode_text(std::move(line));
}

void write_answer(microgpt::Chat& chat, const std::string& question, bool json) {
  const std::size_t forgotten = chat.forgotten();
  const Interruptible answering;
  const microgpt::Sample answer = chat.say(question, [&](const microgpt::Token& token) {
    if (!json) print(token.text);
    flush();
    return !answering.asked_to_stop();
  });
  print(json ? to_json(answer, chat.options) + "\n" : "\n");
  flush();
  if (chat.forgotten() > forgotten)
    std::cerr << "the context was full, so the oldest " << chat.forgotten() - forgotten
              << " messages were dropped\n";
  if (answer.finish != microgpt::Finish::end && answer.finish != microgpt::Finish::stop)
    std::cerr << explain(answer.finish) << '\n';
  if (is_cut_off(answer, chat.options)) std::cerr << "the answer was cut off, and so may not conform\n";
}

}  // namespace

void chat(const Arguments& arguments) {
  microgpt::Model model = read_model(arguments);
  microgpt::Options options = options_for(arguments, model);
  options.samples = 1;
  options.max_tokens = arguments.overrides.max_tokens.value_or(model.config.context);
  const microgpt::ChatOptions setup{arguments.system, template_options(arguments)};
  // So that a refusal comes before the weights are copied.
  microgpt::read_chat_template(model, setup.chat_template);
  microgpt::Engine engine = make_engine(arguments, std::move(model));
  microgpt::Chat chat(engine, setup);
  chat.options = options;
  report_notices(arguments, engine.model());
  std::cerr << describe(engine.info()) << "\nseed " << options.sampling.seed << '\n';

  const bool is_typed = isatty(STDIN_FILENO) != 0;
  if (is_typed) std::cerr << "Ctrl-C ends an answer, and Ctrl-D the chat\n";
  while (!interrupted()) {
    if (is_typed) std::cerr << "> ";
    const std::optional<std::string> line = read_line();
    if (!line) break;
    try {
      if (!line->empty()) write_answer(chat, *line, arguments.json);
    } catch (const microgpt::ArgumentError& error) {
      if (!is_typed)
        throw microgpt::Error(detail::message("cannot answer a line of standard input: ", error.what()));
      std::cerr << with_flags(error.what()) << '\n';  // a person can try again
    }
  }
  if (is_typed) std::cerr << '\n';
}

}  // namespace cli
