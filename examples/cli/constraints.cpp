// From the arguments to a constraint.
#include "cli/commands.hpp"
#include "microgpt_cuda/grammars.hpp"
#include "microgpt_cuda/io/file.hpp"

namespace cli {

std::shared_ptr<const microgpt::Constraint> read_constraint(const Arguments& arguments,
                                                            const microgpt::Model& model) {
  if (arguments.regex) return microgpt::Grammars(model).regex(*arguments.regex);
  const std::optional<std::string>& path = arguments.json_schema ? arguments.json_schema : arguments.grammar;
  if (!path) return nullptr;
  const bool input_is_taken = arguments.command == "chat" || arguments.prompt_file == "-" ||
                              arguments.messages == "-" || arguments.lines == "-";
  if (path == "-" && input_is_taken)
    throw microgpt::ArgumentError(
        "standard input cannot hold both the constraint and the prompt; give a file");
  const microgpt::Grammars grammars(model);
  const std::string text = read_text(*path);
  return microgpt::detail::naming("cannot use " + name_of(*path), [&] {
    return arguments.json_schema ? grammars.json_schema(text) : grammars.grammar(text);
  });
}

bool is_cut_off(const microgpt::Sample& sample, const microgpt::Options& options) {
  return options.constraint && sample.finish != microgpt::Finish::end;
}

}  // namespace cli
