// Inputs that load, for each of targets.hpp. Most are tiny, so that a change is likely to hit what matters.
#pragma once

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "fuzz/targets.hpp"
#include "support/gguf.hpp"

namespace test::fuzz {

using Json = nlohmann::json;
using Seeds = std::vector<std::string>;

/// Of width 2 and context 2, with two characters and a start token.
inline const Json tiny_tensors = Json::parse(R"({
    "wte": [[1, 2], [3, 4], [5, 6]], "wpe": [[0.5, 1], [1, -2]], "lm_head": [[1, 2], [3, 4], [5, 6]],
    "layer0.attn_wq": [[1, 0], [0, 1]], "layer0.attn_wk": [[1, 0], [0, 1]], "layer0.attn_wv": [[1, 0], [0, 1]],
    "layer0.attn_wo": [[1, 0], [0, 1]], "layer0.mlp_fc1": [[1, 2]], "layer0.mlp_fc2": [[1], [2]]})");

inline Seeds safetensors_seeds() {
  const Json tiny{{"model", tiny_tensors}, {"uchars", "aé"}, {"n_head", 2}};
  const microgpt::Model model = microgpt::load_from_memory(tiny.dump());
  return {
      microgpt::detail::write_model_file(model),
      microgpt::detail::write_safetensors({}, microgpt::detail::name_weights(model.config, model.weights)),
      contents(MICROGPT_SOURCE_DIR "/weights/names.safetensors"), contents(fixtures / "odd.safetensors")};
}

inline Seeds checkpoint_seeds() {
  Seeds seeds = safetensors_seeds();
  seeds.erase(seeds.begin() + 1);  // it has no vocabulary
  const std::string tensors = tiny_tensors.dump();
  for (const char* wrapper :
       {R"({"model": @, "uchars": ["a", "é"], "n_head": 1, "loss": [NaN, -Infinity, 1.5]})",
        R"({"runs": [{"best": {"weights": @}, "stoi": {"<BOS>": 0, "<EOS>": 1, "a": 2}}], "heads": 2.0})",
        R"({"state_dict": @, "adam": {"m": @}, "itos": {"0": "\ud83d\ude00", "1": "b"},
               "config": {"n_embd": 2, "n_layer": 1, "block_size": 2, "vocab_size": 3, "n_head": 1, "bos": 2,
                          "activation": "squared_relu"}})",
        R"({"model": @, "ema": {"net": @, "n_head": 3}, "alphabet": "ab", "n_head": 2})"}) {
    seeds.push_back(microgpt::detail::replace_all(wrapper, "@", tensors));
  }
  std::string utf16 = "\xFF\xFE";
  for (const char character : seeds.back()) utf16 += {character, '\0'};
  seeds.push_back(utf16);
  seeds.emplace_back(sizeof(float) * 2 * (3 + 2 + 24 + 3), '?');  // raw floats
  return seeds;
}

inline Seeds config_seeds() {
  std::set<std::filesystem::path> folders;
  for (const auto& folder : std::filesystem::directory_iterator(fixtures / "folders")) folders.insert(folder);
  Seeds seeds;
  for (const std::filesystem::path& folder : folders) {
    std::string& seed = seeds.emplace_back(folder.filename());
    for (const char* name : config_files) seed += separator + contents(folder / name);
  }
  return seeds;
}

/// Cuts a tokenizer.json's BPE down to its first merges and the tokens that they and a few letters need.
inline void shrink(Json& model) {
  Json& merges = model["merges"];
  merges.erase(merges.begin() + 8, merges.end());
  std::vector<std::string> tokens{"<unk>", "a", "1", "'", "Ġ", "▁", "Ã", "©", "<0xC3>", "<0xA9>", "<0x0A>"};
  for (const Json& pair : merges) {
    const auto left = pair.at(0).get<std::string>();
    const auto right = pair.at(1).get<std::string>();
    tokens.insert(tokens.end(), {left, right, std::string(left).append(right)});
  }
  Json& vocabulary = model["vocab"] = Json::object();
  for (const std::string& token : tokens) vocabulary.emplace(token, vocabulary.size());
}

/// Each kind of tokenizer that the tests hold to the tokenizers library.
inline Seeds tokenizer_seeds() {
  const std::filesystem::path folder = fixtures / "tokenizers";
  const std::string text = " the aaa<s> I'M 12345 é\n\n\t<|endoftext|>x²'ll 영😀.\r\n ";
  std::map<std::string, std::map<std::string, Json>> kinds{
      {"two_files", {{"vocab.json", {{"a", 0}, {"Ġ", 1}, {"aa", 2}, {"Ġaa", 3}}}}}};
  Seeds seeds;
  for (const char* kind : {"byte_level", "sentencepiece"}) {
    const std::string whole = contents(folder / kind / "tokenizer.json");
    seeds.emplace_back(text + separator).append(whole);
    kinds[kind]["tokenizer.json"] = Json::parse(whole);
  }
  for (const Json& variant : Json::parse(contents(folder / "cases.json"))) {
    std::map<std::string, Json> files = kinds.at(variant["folder"].get<std::string>());
    for (const auto& patch : variant["files"].items()) files[patch.key()].merge_patch(patch.value());
    if (files.count("tokenizer.json") != 0) shrink(files["tokenizer.json"]["model"]);
    std::string& seed = seeds.emplace_back(text);
    for (const std::string name : tokenizer_files) {
      seed += separator;
      if (files.count(name) != 0) seed += files[name].dump();
      if (name == "merges.txt" && files.count("vocab.json") != 0) seed += "#version: 0.2\na a\nĠ aa\n";
    }
  }
  return seeds;
}

inline Seeds gguf_seeds() {
  Seeds seeds;
  for (const auto& names : {gguf_families, gguf_block_types, Seeds{"byte_level", "sentencepiece"}}) {
    for (const std::string& name : names) seeds.push_back(contents(gguf_path(name)));
  }
  return seeds;
}

inline Seeds template_seeds() {
  const std::string data =
      separator + std::string(R"([{"role": "user", "content": " a^b é "},
      {"role": "assistant", "content": "<think>^</think>c", "tool_calls": [{"function": {"name": "^", "arguments": {"^": 1.5}}}]}])") +
      separator +
      R"({"tools": [{"function": {"name": "f", "description": "^", "parameters": {"type": "object"}}}]})";
  const Json cases = Json::parse(contents(fixtures / "chat/cases.json"));
  Seeds seeds;
  for (const Json& each : cases.at("snippets")) {
    if (each.at(1).is_string()) seeds.push_back(each.at(0).get<std::string>() + data);
  }
  seeds.push_back(contents(fixtures / "chat/tools.jinja") + data);
  return seeds;
}

struct Target {
  const char* name;
  bool (*run)(std::string_view input);
  Seeds (*seeds)();
};

inline constexpr Target targets[] = {{"safetensors", safetensors, safetensors_seeds},
                                     {"checkpoint", checkpoint, checkpoint_seeds},
                                     {"config", config, config_seeds},
                                     {"tokenizer", tokenizer, tokenizer_seeds},
                                     {"gguf", gguf, gguf_seeds},
                                     {"template", chat_template, template_seeds}};

}  // namespace test::fuzz
