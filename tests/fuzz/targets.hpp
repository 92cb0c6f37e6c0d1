// What must hold for any bytes at all, for each reader. libFuzzer and the seeded tests both call these.
// Each says whether its input loaded, and throws anything but a microgpt::Error where the library is at
// fault.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "microgpt_cuda/io/chat_template.hpp"
#include "microgpt_cuda/io/load.hpp"
#include "microgpt_cuda/io/save.hpp"
#include "support/files.hpp"

namespace test::fuzz {

inline const std::filesystem::path fixtures = MICROGPT_SOURCE_DIR "/tests/fixtures";

/// Stands between the files of one input. No JSON holds it.
inline constexpr char separator = '\x1C';

inline void require(bool holds, const std::string& rule) {
  if (!holds) throw std::logic_error("broken: " + rule);
}

/// Whether `action` ran to its end. It may only be stopped by a `Refusal` of one line.
template <class Refusal, class Action>
bool succeeds(Action action) {
  try {
    action();
    return true;
  } catch (const Refusal& error) {
    const std::string line = error.what();
    require(!line.empty() && microgpt::detail::printable(line) == line, "an error is one line: " + line);
    return false;
  }
}

/// Removes the first of the files in `input` and returns it.
inline std::string take_file(std::string_view& input) {
  const std::string_view file = input.substr(0, input.find(separator));
  input.remove_prefix(std::min(file.size() + 1, input.size()));
  return std::string(file);
}

/// Makes the files of `input` the ones of these `names`. An empty one is absent.
inline void write_files(const Scratch& folder, const std::vector<const char*>& names,
                        std::string_view input) {
  for (const char* name : names) {
    std::filesystem::remove(folder.path(name));
    if (const std::string file = take_file(input); !file.empty()) folder.write(name, file);
  }
}

inline bool safetensors(std::string_view input) {
  namespace detail = microgpt::detail;
  detail::Safetensors file;
  if (!succeeds<microgpt::ModelError>([&] { file = detail::parse_safetensors(input); })) return false;
  std::size_t covered = 8 + detail::checked_header_length(input);
  for (const auto& named : file.tensors) {
    const detail::StoredTensor& tensor = named.second;
    require(tensor.bytes.begin() >= input.begin() && tensor.bytes.end() <= input.end(),
            "a tensor is in its file");
    covered += tensor.bytes.size();
    succeeds<microgpt::ModelError>([&] {
      const std::size_t values = detail::to_matrix(named.first, tensor).values.size();
      require(sizeof(float) * values == tensor.bytes.size(), "a matrix is as large as its bytes");
    });
  }
  require(covered == input.size(), "the tensors cover the data");
  return true;
}

/// A model that loads must be sound, and the same once it is saved and loaded again.
inline bool checkpoint_with(std::string_view input, const microgpt::LoadOptions& options) {
  using microgpt::detail::write_model_file;
  microgpt::Model model;
  if (!succeeds<microgpt::ModelError>([&] { model = microgpt::load_from_memory(input, options); }))
    return false;
  validate(model);
  const std::string saved = write_model_file(model);
  require(write_model_file(microgpt::load_from_memory(saved)) == saved, "a saved model loads back the same");
  return true;
}

/// As it is, with the options that a user might add, and as raw floats of width 2 and context 2.
inline bool checkpoint(std::string_view input) {
  // GGUF has a target of its own, and takes no such options.
  if (microgpt::detail::gguf::has_magic(input)) return false;
  microgpt::LoadOptions given;
  given.heads = 1;
  given.vocabulary = "aé";
  microgpt::LoadOptions raw = given;
  raw.raw_order = input.size() % 32 == 0 ? microgpt::RawOrder::head_last : microgpt::RawOrder::head_third;
  raw.raw_width = raw.raw_context = 2;
  given.start_token = static_cast<int>(input.size() % 4);
  given.tensors = "model";
  const bool as_it_is = checkpoint_with(input, {});
  const bool with_options = checkpoint_with(input, given);
  return checkpoint_with(input, raw) || with_options || as_it_is;
}

inline const std::vector<const char*> config_files = {"config.json", "generation_config.json",
                                                      "model.safetensors.index.json"};

/// The files are the `config_files`. Beside them lie the shards of llama_sharded, and the weights of the
/// fixture that the input names first.
inline bool config(std::string_view input) {
  static const Scratch folder;
  const auto link = [&](const std::filesystem::path& file) {
    const std::string name = folder.path(file.filename());
    if (exists(file) && !microgpt::detail::is_present(name)) std::filesystem::create_symlink(file, name);
  };
  for (const char* shard : {"00001", "00002", "00003"})
    link(fixtures / "folders/llama_sharded" / (std::string("model-") + shard + "-of-00003.safetensors"));
  std::filesystem::remove(folder.path("model.safetensors"));
  const std::string weights = take_file(input);
  for (const auto& fixture : std::filesystem::directory_iterator(fixtures / "folders")) {
    if (fixture.path().filename() == weights) link(fixture.path() / "model.safetensors");
  }
  write_files(folder, config_files, input);

  microgpt::Model model;
  const std::string path = folder.path(input.size() % 2 == 0 ? "" : "config.json");
  if (!succeeds<microgpt::ModelError>([&] { model = microgpt::load(path); })) return false;
  validate(model.config);
  microgpt::detail::for_each_tensor(
      model.config, model.weights,
      [](const std::string& name, const microgpt::Tensor& tensor, int rows, int columns) {
        require(tensor.rows() == rows && tensor.columns() == columns, name + " has the config's shape");
        require(tensor.empty() || std::isfinite(tensor.at(rows - 1, columns - 1)),
                name + " ends in a weight");
      });
  return true;
}

/// Decodes `text` as ids, and encodes both `text` and what that gave.
inline void use_tokenizer(const microgpt::Tokenizer& tokenizer, const std::string& text) {
  std::vector<int> noise(text.size());
  for (std::size_t at = 0; at < text.size(); ++at)
    noise[at] = (static_cast<unsigned char>(text[at]) + 256 * (at % 3)) % (tokenizer.size() + 2) - 1;
  const std::string decoded = tokenizer.decode(noise);
  microgpt::detail::require_utf8(decoded);
  for (const std::string& given : {text, decoded}) {
    std::vector<int> ids;
    if (!succeeds<microgpt::ArgumentError>([&] { ids = tokenizer.encode(given); })) continue;
    for (const int id : ids) require(id >= 0 && id < tokenizer.size(), "an id is the tokenizer's");
    microgpt::detail::require_utf8(tokenizer.decode(tokenizer.with_special_tokens(ids)));
  }
}

inline const std::vector<const char*> tokenizer_files = {
    "tokenizer.json",          "vocab.json",       "merges.txt", "tokenizer_config.json",
    "special_tokens_map.json", "added_tokens.json"};

/// The files are a text, and then the `tokenizer_files`.
inline bool tokenizer(std::string_view input) {
  static const Scratch folder;
  static const microgpt::Tokenizer characters({"", "a", " ", "é", "\u110B", "\u1167", "\u11BC", "유", "😀"});
  const std::string text = take_file(input);
  use_tokenizer(characters, text);
  write_files(folder, tokenizer_files, input);
  microgpt::Tokenizer loaded;
  if (!succeeds<microgpt::ModelError>([&] { loaded = microgpt::load_tokenizer(folder.path()); }))
    return false;
  use_tokenizer(loaded, text);
  return true;
}

/// A model that loads has every weight that its config calls for, each within the file, and a tokenizer that
/// works.
inline bool gguf(std::string_view input) {
  namespace detail = microgpt::detail;
  microgpt::Model model;
  if (!succeeds<microgpt::ModelError>([&] { model = detail::gguf::read_bytes(std::string(input)); }))
    return false;
  validate(model.config);
  bool is_finite = true;
  detail::for_each_tensor(
      model.config, model.weights,
      [&](const std::string& name, const microgpt::Tensor& tensor, int rows, int columns) {
        require(tensor.rows() == rows && tensor.columns() == columns, name + " has the config's shape");
        require(tensor.size() <= 2 * input.size(), name + " is no larger than its file can hold");
        for (int row = 0; row < rows; ++row)
          is_finite = std::isfinite(tensor.at(row, columns - 1)) && is_finite;
      });
  const bool is_valid = succeeds<microgpt::ModelError>([&] { validate(model); });
  require(is_finite || !is_valid, "a weight that is not finite is refused");
  if (model.tokenizer.why_unreadable().empty())
    use_tokenizer(model.tokenizer, " the aaa<s> I'M 12345 é\n\n\t<|endoftext|>x²'ll 영😀.\r\n ");
  return true;
}

/// The files are a template, messages and arguments. Whatever it renders is UTF-8, and a byte that only the
/// messages hold is never taken for the template's own.
inline bool chat_template(std::string_view input) {
  constexpr std::size_t work = 1 << 20;
  const std::string source = take_file(input);
  const std::string messages = take_file(input);
  const microgpt::TemplateOptions options{take_file(input), source, 0};
  microgpt::detail::Rendered rendered;
  const auto render = [&] {
    rendered = microgpt::detail::chat::renderer({}, options, work)(microgpt::parse_messages(messages), true);
  };
  if (!succeeds<microgpt::Error>(render)) return false;
  require(microgpt::detail::utf8_length(rendered.text) == rendered.text.size(), "a prompt is UTF-8");
  for (const auto& [start, end] : rendered.from_messages)
    rendered.text.replace(start, end - start, end - start, ' ');
  const bool could_write_it = source.find_first_of("^\\") != std::string::npos ||
                              options.arguments.find("_token") != std::string::npos;
  require(could_write_it || rendered.text.find('^') == std::string::npos, "a message's text stays its own");
  return true;
}

}  // namespace test::fuzz
