// Hugging Face folders as training tools and other libraries save them.
#include <algorithm>

#include "microgpt_cuda/drivers/cpu.hpp"
#include "support/checks.hpp"
#include "support/folder.hpp"

using namespace microgpt;
using Json = nlohmann::json;
using test::Folder;

namespace {

std::vector<float> logits_of(const Folder& folder) {
  return Engine{folder.load(), cpu_driver}.logits(std::vector<int>{1, 5, 3}).values;
}

void check_assumed(const Folder& folder, const std::vector<std::string>& parts) {
  const std::vector<std::string> assumptions = folder.load().assumptions;
  REQUIRE(assumptions.size() == 1);
  test::check_message(assumptions[0], parts);
}

}  // namespace

TEST_CASE("a header opens with null metadata, and with white space before it") {
  const Folder folder("gpt2");
  const std::vector<float> expected = logits_of(folder);
  const std::string bytes = test::contents(folder.path("model.safetensors"));
  const std::size_t length = detail::checked_header_length(bytes);
  Json header = Json::parse(bytes.substr(8, length));
  header["__metadata__"] = nullptr;
  const std::string text = GENERATE("", " ", "\r\n\t") + header.dump();
  const std::uint64_t size = text.size();
  const std::string file =
      std::string(reinterpret_cast<const char*>(&size), 8) + text + bytes.substr(8 + length);
  folder.write("model.safetensors", file);
  CHECK(logits_of(folder) == expected);
  test::check_throws<ModelError>([&] { load_from_memory(file); }, {"give a folder"});
}

TEST_CASE("an adapter beside whole weights is named, and never applied") {
  const Folder folder("gpt2");
  const std::vector<float> expected = logits_of(folder);
  const std::string name = GENERATE("adapter_config.json", "adapter_model.safetensors", "adapter_model.bin");
  folder.write(name, "{}");
  CHECK(logits_of(folder) == expected);
  check_assumed(folder, {name, "not applied", "LoadOptions::lora"});
}

TEST_CASE("a folder's tensors load under the prefixes of training wrappers") {
  const Folder folder(GENERATE("gpt2", "gpt2_old", "llama"));
  const std::string prefix =
      GENERATE("module.", "_orig_mod.module.", "model.", "base_model.model.", "student.");
  CAPTURE(prefix);
  const std::vector<float> expected = logits_of(folder);
  folder.edit_tensors([&](auto& tensors) {
    for (auto& [name, tensor] : std::exchange(tensors, {}))
      tensors[prefix + detail::replace_all(name, ".0.", ".0._checkpoint_wrapped_module.")] = tensor;
  });
  CHECK(logits_of(folder) == expected);
  CHECK(folder.load().assumptions.empty());
}

TEST_CASE("a head for another task is skipped, with a notice") {
  const Folder folder("gpt2");
  const std::vector<float> expected = logits_of(folder);
  const std::string name =
      GENERATE("multiple_choice_head.summary.weight", "score.weight", "v_head.summary.bias");
  const std::string prefix = GENERATE("", "model.");
  folder.edit_tensors([&](auto& tensors) {
    for (auto& [key, tensor] : std::exchange(tensors, {})) tensors[prefix + key] = tensor;
    tensors[name] = tensors[prefix + "transformer.ln_f.weight"];
  });
  CHECK(logits_of(folder) == expected);
  check_assumed(folder, {"skipped", name});
}

TEST_CASE("biases that no layer has are zeros, with a notice") {
  const auto [fixture, ending] = GENERATE(std::pair{"gpt2", ".bias"}, std::pair{"gpt2", "c_attn.bias"},
                                          std::pair{"llama_biases", "o_proj.bias"});
  const Folder folder(fixture);
  const std::vector<float> with_biases = logits_of(folder);
  std::vector<std::string> names;
  folder.edit_tensors([&, ending = ending](auto& tensors) {
    for (auto& [name, tensor] : tensors) {
      if (!detail::ends_with(name, ending)) continue;
      std::fill(tensor.bytes.begin(), tensor.bytes.end(), '\0');
      names.push_back(name);
    }
  });
  const std::vector<float> with_zeros = logits_of(folder);
  CHECK(with_zeros != with_biases);
  folder.edit_tensors([&](auto& tensors) {
    for (const std::string& name : names) tensors.erase(name);
  });
  CHECK(logits_of(folder) == with_zeros);
  check_assumed(folder, {"zeros for the biases", "(" + std::to_string(names.size()) + ", from"});
}

// The ids in the next two tests are those of transformers 5.27's AutoTokenizer.

TEST_CASE("a token that only a file beside tokenizer.json lists is one id") {
  const Folder folder("llama");
  const auto [file, text] = GENERATE(
      std::pair{"tokenizer_config.json",
                R"({"added_tokens_decoder": {"36": {"content": "<|turn|>", "special": true}}})"},
      std::pair{"tokenizer_config.json", R"({"additional_special_tokens": ["<|turn|>"]})"},
      std::pair{"tokenizer_config.json", R"({"pad_token": "<|turn|>"})"},
      std::pair{"tokenizer_config.json", R"({"image_token": "<|turn|>", "add_bos_token": true})"},
      std::pair{"special_tokens_map.json", R"({"eos_token": {"content": "<|turn|>", "normalized": false}})"});
  CAPTURE(text);
  folder.write(file, text);
  const Model model = folder.load();
  CHECK(model.tokenizer.encode("the<|turn|></s>") == std::vector<int>{20, 24, 10, 36, 2});
  CHECK(model.tokenizer.special_id("<|turn|>") == 36);
  CHECK(model.assumptions.empty());
}

TEST_CASE("legacy: false puts no space after a special token, for Llama's tokenizer alone") {
  const Folder folder("llama");
  const auto ids_with = [&](const char* kind, bool legacy, const char* text) {
    folder.write("tokenizer_config.json", Json{{"tokenizer_class", kind}, {"legacy", legacy}}.dump());
    return load_tokenizer(folder.path()).encode(text);
  };
  const std::vector<int> with_space{20, 24, 10, 2, 20, 24, 10};
  CHECK(ids_with("LlamaTokenizer", true, "the</s>the") == with_space);
  CHECK(ids_with("PreTrainedTokenizerFast", false, "the</s>the") == with_space);
  CHECK(folder.load().assumptions.empty());
  CHECK(ids_with("LlamaTokenizer", false, "the</s>the") == std::vector<int>{20, 24, 10, 2, 24, 10});
  CHECK(ids_with("CodeLlamaTokenizerFast", false, "the </s> the") == std::vector<int>{26, 2, 20, 24, 10});
  CHECK(ids_with("LlamaTokenizer", false, " the") == std::vector<int>{20, 24, 10});
  check_assumed(folder, {"'legacy': false", "tokenizer_config.json"});
  folder.set("tokenizer_config.json", {{"legacy", nullptr}});
  check_assumed(folder, {"'legacy': true", "unset"});
}

TEST_CASE("a damaged file beside tokenizer.json is named, and the folder still loads") {
  const Folder folder("llama");
  const std::string name = GENERATE("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json");
  folder.write(name, "{");
  check_assumed(folder, {name, "truncated"});
}

TEST_CASE("a tokenizer that cannot be read leaves a model for ids, and whatever needs text gives the cause") {
  const Folder folder("llama");
  const auto [content, cause] = GENERATE(std::pair{R"({"model": {"type": "Unigram"}})", "'Unigram'"},
                                         std::pair{R"({"model": {"ty)", "truncated"});
  folder.write("tokenizer.json", content);
  const std::vector<std::string> parts{"tokenizer.json", cause};
  check_assumed(folder, parts);
  const Model model = folder.load();
  CHECK(Prompt(std::vector<int>{1, 20}).ids(model) == std::vector<int>{1, 20});
  Options options;
  options.stop = {"a"};
  test::check_throws<ArgumentError>([&] { detail::validate_for(options, model); }, parts);
  test::check_throws<ArgumentError>([&] { Prompt("a").ids(model); }, parts);
  test::check_throws<ArgumentError>([&] { model.tokenizer.decode({20}); }, parts);
  test::check_throws<ModelError>([&] { load_tokenizer(folder.path()); }, parts);
}

TEST_CASE("a setting that contradicts tokenizer.json is named") {
  const Folder folder("llama");
  const auto [key, actual] =
      GENERATE(std::pair{"add_bos_token", true}, std::pair{"add_eos_token", false},
               std::pair{"add_prefix_space", true}, std::pair{"split_special_tokens", false});
  folder.write("tokenizer_config.json", Json{{key, actual}}.dump());
  CHECK(folder.load().assumptions.empty());
  folder.write("tokenizer_config.json", Json{{key, !actual}}.dump());
  check_assumed(folder, {key, "ignored"});
}
