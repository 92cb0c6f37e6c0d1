#include <filesystem>

#include "cli/commands.hpp"
#include "common/models.hpp"

namespace cli {

void convert(const Arguments& arguments) {
  const microgpt::Model model = read_model(arguments);
  const std::string& path = arguments.output;
  // Two arguments are easily swapped, and a checkpoint holds more than a model file does.
  std::error_code unknown;
  const bool replaceable = std::filesystem::is_regular_file(path, unknown) &&
                           (std::filesystem::is_empty(path, unknown) || programs::is_model_file(path));
  if (std::filesystem::exists(path, unknown) && !replaceable) {
    throw microgpt::Error(microgpt::detail::quote(path) +
                          " exists and is not one of our model files; remove it or name another");
  }
  programs::save_model(model, path);
  report_assumptions(model);
}

}  // namespace cli
