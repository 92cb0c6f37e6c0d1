// The chat template of a Hugging Face folder.
#pragma once

#include <filesystem>
#include <string>

#include "microgpt_cuda/io/folder/files.hpp"
#include "microgpt_cuda/io/folder/settings.hpp"
#include "microgpt_cuda/model/model.hpp"

namespace microgpt::detail {

/// Empty if the file is absent, or is damaged, which the tokenizer's reader reports.
inline Settings tokenizer_settings(const std::filesystem::path& folder) try {
  return Settings::read(folder / "tokenizer_config.json");
} catch (const ModelError&) {
  return {Json::object(), ""};
}

/// As in transformers, a file of its own comes first, and of several templates the one named default is
/// taken.
inline std::string find_chat_template(const std::filesystem::path& folder) {
  if (const auto path = folder / "chat_template.jinja"; is_present(path)) {
    std::string text = read_folder_text(path);
    naming(path.filename().string(), [&] { require_utf8(text); });
    return text;
  }
  const Settings settings = tokenizer_settings(folder);
  const Json* said = settings.find("chat_template");
  if (said == nullptr || !said->is_array()) return settings.get<std::string>("chat_template", "");
  for (const Json& named : *said) {
    if (field(named, "name") == "default")
      return as<std::string>(field(named, "template"), settings.describe("chat_template"));
  }
  return "";
}

/// A model runs without its template, so one that cannot be read is only noted.
template <class Read>
void take_chat_template(Model& model, Read read) try {
  model.chat_template = read();
} catch (const ModelError& error) {
  model.assumptions.push_back(message("that no chat template is needed (", error.what(), ")"));
}

}  // namespace microgpt::detail
