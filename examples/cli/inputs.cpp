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

std::string name_of(const std::string& path) { return path == "-" ? "standard input" : detail::quote(path); }

/// The file's text. For microGPT every line ends with a newline alone.
std::string read_text(const std::string& path, const microgpt::Model& model) {
  detail::InputFile file = path == "-" ? detail::InputFile(stdin, name_of(path)) : detail::InputFile(path);
  std::string bytes = std::move(file).read(max_text_file_bytes);
  std::string exact =
      detail::naming("cannot read " + name_of(path), [&] { return detail::decode_text(std::move(bytes)); });
  if (!model.tokenizer.is_characters()) return exact;
  std::string text;
  char last = 0;
  for (const char character : exact) {
    if (character != '\n' || last != '\r') text += character == '\r' ? '\n' : character;
    last = character;
  }
  return text;
}

void trim(std::string& text, const char* characters) {
  text.erase(text.find_last_not_of(characters) + 1).erase(0, text.find_first_not_of(characters));
}

microgpt::Prompt read_whole(const std::string& path, const microgpt::Model& model) {
  std::string text = read_text(path, model);
  if (model.tokenizer.is_characters()) trim(text, "\n");
  return text;
}

}  // namespace

microgpt::Model read_model(const Arguments& arguments) {
  microgpt::LoadOptions options = arguments.load;
  options.converter = find_converter();
  microgpt::Model model =
      arguments.model ? programs::load_model(*arguments.model, options) : programs::bundled_model(options);
  if (model.tokenizer.is_characters() && model.config.type != microgpt::ElementType::f32) {
    const char* type = model.config.int4_layers ? "w4" : name(model.config.type);
    throw microgpt::ArgumentError(
        detail::message("microGPT models run in f32, not ", type, "; leave out --dtype"));
  }
  return model;
}

microgpt::Engine make_engine(const Arguments& arguments, microgpt::Model model) {
  return {std::move(model), programs::driver_named(arguments.driver, arguments.kernel), arguments.placement};
}

std::string assumptions(const microgpt::Model& model) {
  std::string text;
  for (const std::string& assumption : model.assumptions) text += (text.empty() ? "" : "; ") + assumption;
  return text;
}

void report_assumptions(const microgpt::Model& model) {
  if (!model.assumptions.empty()) std::cerr << "assumed " << assumptions(model) << '\n';
}

std::vector<int> read_prompt(const Arguments& arguments, const microgpt::Model& model, IdsOf ids_of) {
  const auto ids = [&](const microgpt::Prompt& prompt) { return (prompt.*ids_of)(model); };
  if (arguments.prompt_ids) return ids(*arguments.prompt_ids);
  if (!arguments.prompt_file) return ids(arguments.prompt.value_or(""));
  const std::string& path = *arguments.prompt_file;
  const microgpt::Prompt prompt = read_whole(path, model);
  return detail::naming("cannot use " + name_of(path) + " as a prompt", [&] { return ids(prompt); });
}

std::vector<microgpt::Prompt> read_windows(const std::string& path, const microgpt::Model& model) {
  const microgpt::Prompt text = read_whole(path, model);
  return detail::naming("cannot score " + name_of(path), [&] { return text.windows(model); });
}

void read_lines(const std::string& path, const microgpt::Model& model,
                const std::function<void(const std::string&)>& use) {
  const std::string text = read_text(path, model);
  bool any = false;
  std::size_t number = 0;
  for (std::size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    ++number;
    std::string line = text.substr(start, end - start);
    if (!line.empty() && line.back() == '\r') line.pop_back();
    if (model.tokenizer.is_characters()) trim(line, " \t");
    if (line.empty()) continue;
    any = true;
    try {
      use(line);
    } catch (const microgpt::ArgumentError& error) {
      throw microgpt::Error(detail::message("line ", number, " of ", name_of(path), ": ", error.what()));
    }
  }
  if (!any) throw microgpt::Error(name_of(path) + " holds no text; give one item a line");
}

}  // namespace cli
