// From the arguments to an engine and a prompt.
#include <cstdio>
#include <string_view>
#include <utility>

#include "cli/commands.hpp"
#include "common/drivers.hpp"
#include "common/models.hpp"
#include "microgpt_cuda/io/file.hpp"

namespace cli {
namespace {

constexpr std::size_t max_prompt_file_bytes = std::size_t{1} << 24;

void shorten_context(microgpt::Model& model, int context) {
  if (context < 1 || context > model.config.context) {
    throw microgpt::ArgumentError(microgpt::detail::message(
        "--context is ", context, ", but must be from 1 to the model's ", model.config.context));
  }
  microgpt::Matrix& positions = model.weights.position_embedding;
  model.config.context = positions.rows = context;
  positions.values.resize(static_cast<std::size_t>(context) * positions.columns);
}

/// The file's text, without what editors add: a byte-order mark, and line ends after the text.
std::string read_prompt_file(const std::string& path) {
  std::string text = path == "-" ? microgpt::detail::read_all(stdin, "standard input", max_prompt_file_bytes)
                                 : microgpt::detail::read_file(path, max_prompt_file_bytes);
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text.rfind(byte_order_mark, 0) == 0) text.erase(0, byte_order_mark.size());
  text.erase(text.find_last_not_of("\r\n") + 1);
  return text;
}

}  // namespace

microgpt::Engine make_engine(const Arguments& arguments) {
  const microgpt::DriverFactory driver = programs::driver_named(arguments.driver, arguments.kernel);
  microgpt::Model model =
      arguments.model ? programs::load_model(*arguments.model) : programs::bundled_model();
  if (arguments.dtype != "f32") {
    throw microgpt::ArgumentError("microGPT models run in f32, not " + arguments.dtype +
                                  "; leave out --dtype");
  }
  if (arguments.context) shorten_context(model, *arguments.context);
  return {std::move(model), driver, arguments.placement};
}

microgpt::Prompt read_prompt(const Arguments& arguments) {
  if (arguments.prompt_ids) return *arguments.prompt_ids;
  return arguments.prompt_file ? read_prompt_file(*arguments.prompt_file) : arguments.prompt.value_or("");
}

}  // namespace cli
