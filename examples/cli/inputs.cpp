// From the arguments to a model, an engine and texts.
#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <iostream>
#include <utility>

#include "cli/commands.hpp"
#include "common/drivers.hpp"
#include "common/models.hpp"
#include "microgpt_cuda/io/file.hpp"
#include "microgpt_cuda/io/text.hpp"

namespace cli {
namespace {

namespace detail = microgpt::detail;

constexpr std::size_t max_text_file_bytes = std::size_t{1} << 28;

/// Installed beside this program, or else in the source tree that it was built from.
std::string find_converter() {
  std::error_code unknown;
  const auto folder = std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path();
  const auto installed = (folder / MICROGPT_INSTALLED_WEIGHTS / "convert.py").lexically_normal();
  return std::filesystem::exists(installed, unknown) ? installed.string()
                                                     : MICROGPT_SOURCE_WEIGHTS "/convert.py";
}

void shorten_context(microgpt::Model& model, int context) {
  if (context < 1 || context > model.config.context) {
    throw microgpt::ArgumentError(detail::message(
        "--context is ", context, ", but must be from 1 to the model's ", model.config.context));
  }
  model.config.context = context;
  if (model.config.rotary) return;
  microgpt::Matrix positions = model.weights.position_embedding.matrix();
  positions.rows = context;
  positions.values.resize(static_cast<std::size_t>(context) * positions.columns);
  model.weights.position_embedding = std::move(positions);
}

std::string name_of(const std::string& path) { return path == "-" ? "standard input" : detail::quote(path); }

/// The file's text, with every line ending as a newline.
std::string read_text(const std::string& path) {
  const std::string bytes = path == "-" ? detail::read_all(stdin, name_of(path), max_text_file_bytes)
                                        : detail::read_file(path, max_text_file_bytes);
  std::string text;
  try {
    char last = 0;
    for (const char character : detail::decode_text(bytes)) {
      if (character != '\n' || last != '\r') text += character == '\r' ? '\n' : character;
      last = character;
    }
  } catch (const microgpt::Error& error) {
    throw microgpt::Error("cannot read " + name_of(path) + ": " + error.what());
  }
  return text;
}

}  // namespace

microgpt::Model read_model(const Arguments& arguments) {
  microgpt::LoadOptions options = arguments.load;
  options.converter = find_converter();
  microgpt::Model model =
      arguments.model ? programs::load_model(*arguments.model, options) : programs::bundled_model(options);
  if (arguments.dtype != "f32") {
    throw microgpt::ArgumentError("microGPT models run in f32, not " + arguments.dtype +
                                  "; leave out --dtype");
  }
  if (arguments.context) shorten_context(model, *arguments.context);
  return model;
}

microgpt::Engine make_engine(const Arguments& arguments) {
  const microgpt::DriverFactory driver = programs::driver_named(arguments.driver, arguments.kernel);
  return {read_model(arguments), driver, arguments.placement};
}

std::string assumptions(const microgpt::Model& model) {
  std::string text;
  for (const std::string& assumption : model.assumptions) text += (text.empty() ? "" : "; ") + assumption;
  return text;
}

void report_assumptions(const microgpt::Model& model) {
  if (!model.assumptions.empty()) std::cerr << "assumed " << assumptions(model) << '\n';
}

microgpt::Prompt read_prompt(const Arguments& arguments) {
  if (arguments.prompt_ids) return *arguments.prompt_ids;
  if (!arguments.prompt_file) return arguments.prompt.value_or("");
  std::string text = read_text(*arguments.prompt_file);
  text.erase(text.find_last_not_of('\n') + 1);
  return text.erase(0, text.find_first_not_of('\n'));
}

std::vector<std::string> read_lines(const std::string& path,
                                    const std::function<void(const std::string&)>& check) {
  const std::string text = read_text(path);
  std::vector<std::string> lines;
  std::size_t number = 0;
  for (std::size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    ++number;
    std::string line = text.substr(start, end - start);
    line.erase(line.find_last_not_of(" \t") + 1).erase(0, line.find_first_not_of(" \t"));
    if (line.empty()) continue;
    try {
      check(line);
    } catch (const microgpt::ArgumentError& error) {
      throw microgpt::Error(detail::message("line ", number, " of ", name_of(path), ": ", error.what()));
    }
    lines.push_back(std::move(line));
  }
  if (lines.empty()) throw microgpt::Error(name_of(path) + " holds no text; give one item a line");
  return lines;
}

}  // namespace cli
