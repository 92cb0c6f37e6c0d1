// The chat templates of a Hugging Face folder, and the special tokens that they name.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <utility>

#include "microgpt_cuda/io/folder/files.hpp"
#include "microgpt_cuda/io/json.hpp"
#include "microgpt_cuda/model/model.hpp"
#include "microgpt_cuda/model/strings.hpp"

namespace microgpt::detail {

/// Empty if the file is absent, or is damaged, which the tokenizer's reader reports.
inline Json tokenizer_settings(const std::filesystem::path& path) try {
  return read_folder_json(path);
} catch (const ModelError&) {
  return Json::object();
}

/// The entries of `settings` such as bos_token, each of which is a text, an added token or null.
inline void read_token_texts(const Json& settings, std::map<std::string, std::string>& texts) {
  if (!settings.is_object()) return;
  for (const auto& entry : settings.items()) {
    const Json& token = entry.value().is_object() ? field(entry.value(), "content") : entry.value();
    if (ends_with(entry.key(), "_token") && (token.is_string() || token.is_null()))
      texts[entry.key()] = token.is_null() ? "" : token.get<std::string>();
  }
}

/// By name. As in transformers, files of their own take the place of all in tokenizer_config.json.
inline std::map<std::string, std::string> find_chat_templates(const std::filesystem::path& folder,
                                                              const Json& settings) {
  std::map<std::string, std::string> templates;
  const auto read_file = [&](const std::string& name, const std::filesystem::path& path) {
    const std::string& text = templates[name] = read_folder_text(path);
    naming(path.filename().string(), [&] { require_utf8(text); });
  };
  if (const auto path = folder / "chat_template.jinja"; is_present(path)) read_file("default", path);
  for (const auto& path : files_in(folder / "additional_chat_templates", ".jinja"))
    read_file(path.stem().string(), path);
  const Json& said = field(settings, "chat_template");
  if (!templates.empty() || said.is_null()) return templates;
  const std::string where = "'chat_template' in tokenizer_config.json";
  if (!said.is_array()) return {{"default", as<std::string>(said, where)}};
  for (const Json& named : said)
    templates[as<std::string>(field(named, "name"), where)] =
        as<std::string>(field(named, "template"), where);
  return templates;
}

/// A model runs without its template, so one that `read` fails on is only noted.
template <class Read>
void noting_unread_template(Model& model, Read read) try {
  read();
} catch (const ModelError& error) {
  model.assumptions.push_back(message("that no chat template is needed (", error.what(), ")"));
}

inline void take_chat_templates(const std::filesystem::path& folder, Model& model) {
  const Json settings = tokenizer_settings(folder / "tokenizer_config.json");
  read_token_texts(settings, model.special_tokens);
  read_token_texts(field(settings, "extra_special_tokens"), model.special_tokens);
  if (field(settings, "added_tokens_decoder").is_null())
    read_token_texts(tokenizer_settings(folder / "special_tokens_map.json"), model.special_tokens);
  noting_unread_template(model, [&] {
    model.named_chat_templates = find_chat_templates(folder, settings);
    if (auto usual = model.named_chat_templates.extract("default"))
      model.chat_template = std::move(usual.mapped());
  });
}

}  // namespace microgpt::detail
