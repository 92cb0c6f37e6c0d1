#include <unistd.h>

#include <filesystem>

#include "microgpt_cuda/io/load.hpp"
#include "support/checks.hpp"
#include "support/folder.hpp"

using namespace microgpt;
using Json = nlohmann::json;
using test::Folder;

namespace {

void check_refused(const Folder& folder, std::vector<std::string> parts) {
  parts.push_back(folder.path());
  test::check_throws<ModelError>([&] { folder.load(); }, parts);
}

void check_setting(const std::string& fixture, const Json& settings, const std::vector<std::string>& parts,
                   const std::string& file = "config.json") {
  const Folder folder(fixture);
  folder.set(file, settings);
  check_refused(folder, parts);
}

template <class Change>
void check_tensors(Change change, const std::vector<std::string>& parts) {
  const Folder folder("llama_biases");
  folder.edit_tensors(change);
  check_refused(folder, parts);
}

}  // namespace

TEST_CASE("a folder that lacks a file says which") {
  const Folder folder("llama_sharded");
  std::filesystem::remove(folder.path("model-00002-of-00003.safetensors"));
  check_refused(folder, {"'model-00002-of-00003.safetensors' is missing", "download"});
  std::filesystem::remove(folder.path("model.safetensors.index.json"));
  check_refused(folder, {"neither model.safetensors", "download"});
  folder.write("pytorch_model.bin", "PK");
  check_refused(folder, {"pytorch_model.bin", "save_pretrained"});
  std::filesystem::remove(folder.path("generation_config.json"));
  std::filesystem::create_symlink("gone", folder.path("generation_config.json"));
  check_refused(folder, {"generation_config.json", "No such file"});
  std::filesystem::remove(folder.path("config.json"));
  check_refused(folder, {"no config.json"});
  std::filesystem::create_directory(folder.path("snapshots"));
  check_refused(folder, {"snapshots/"});
}

TEST_CASE("a folder with only an adapter or a GGUF file says so, with or without a config.json") {
  const Folder folder("gpt2");
  std::filesystem::remove(folder.path("model.safetensors"));
  if (GENERATE(false, true)) std::filesystem::remove(folder.path("config.json"));
  folder.write("tiny-Q8_0.gguf", "GGUF");
  check_refused(folder, {"'tiny-Q8_0.gguf' is a GGUF file"});
  folder.write("adapter_config.json", "{}");
  folder.write("adapter_model.safetensors", "");
  check_refused(folder, {"an adapter (adapter_config.json, adapter_model.safetensors)", "LoadOptions::lora"});
}

TEST_CASE("a folder that may not be read says so, and not that it lacks a file") {
  const Folder folder("gpt2");
  const auto message_of = [](auto action) -> std::string {
    try {
      return action(), "nothing was thrown";
    } catch (const ModelError& error) {
      return error.what();
    }
  };
  std::filesystem::permissions(folder.path(), std::filesystem::perms::none);
  const uid_t user = geteuid();
  constexpr uid_t nobody = 65534;
  REQUIRE(seteuid(user == 0 ? nobody : user) == 0);  // root may read anything
  const std::string messages[] = {message_of([&] { folder.load(); }),
                                  message_of([&] { load(folder.path("model.safetensors")); }),
                                  message_of([&] { load_tokenizer(folder.path()); }),
                                  message_of([&] { load_tokenizer(folder.path("inner")); })};
  REQUIRE(seteuid(user) == 0);
  std::filesystem::permissions(folder.path(), std::filesystem::perms::owner_all);
  for (const std::string& text : messages) test::check_message(text, {"Permission denied"});
}

TEST_CASE("weights that are given beside a damaged config.json report that") {
  const Folder folder("gpt2");
  folder.write("config.json", test::contents(folder.path("config.json")).substr(0, 100));
  test::check_throws<ModelError>([&] { load(folder.path("model.safetensors")); },
                                 {"config.json: ", "truncated", "download"});
}

TEST_CASE("a folder's file that is cut short or a Git LFS pointer is named") {
  const Folder folder("llama_sharded");
  const std::string name = GENERATE("config.json", "generation_config.json", "model.safetensors.index.json",
                                    "model-00003-of-00003.safetensors");
  const std::string bytes = test::contents(folder.path(name));
  for (const std::size_t size : {bytes.size() / 2, std::size_t{5}}) {
    folder.write(name, bytes.substr(0, size));
    check_refused(folder, {name, "truncated", "download"});
  }
  folder.write(name, "");
  check_refused(folder, {name, "download"});
  folder.write(name, "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n");
  check_refused(folder, {name, "git lfs pull"});
}

TEST_CASE("a shard's name cannot leave its folder") {
  const std::string index = "model.safetensors.index.json";
  for (const std::string& name : std::vector<std::string>{
           "../model.safetensors", "..", ".", "", "..\\model.safetensors", "inner/model.safetensors",
           test::folder_path("llama/model.safetensors"), std::string("a\0b", 3)})
    check_setting("llama_sharded", {{"weight_map", {{"x", name}}}}, {"not a plain file name"}, index);
  check_setting("llama_sharded", {{"weight_map", 3}}, {"'weight_map'", "object"}, index);
}

TEST_CASE("shards that are links out of their folder load, as in Hugging Face's cache") {
  const Folder blobs("llama_sharded");
  const test::Scratch snapshot;
  for (const auto& blob : std::filesystem::directory_iterator(blobs.path()))
    std::filesystem::create_symlink(relative(blob.path(), snapshot.path()),
                                    snapshot.path(blob.path().filename()));
  CHECK(load(snapshot.path()).weights.head().matrix().values == blobs.load().weights.head().matrix().values);
}

TEST_CASE("a setting that is not implemented is refused by name") {
  check_setting("gpt2_erf", {{"model_type", "bert"}}, {"'bert'", "gpt2, gpt_neox, llama"});
  check_setting("gpt2_erf", {{"add_cross_attention", true}}, {"'add_cross_attention'"});
  check_setting("gpt2_erf", {{"pruned_heads", {{"0", {1}}}}}, {"'pruned_heads'"});
  check_setting("gpt2_erf", {{"activation_function", "quick_gelu"}},
                {"'activation_function'", "'quick_gelu'"});
  check_setting("llama", {{"quantization_config", {{"bits", 4}}}}, {"'quantization_config'"});
  check_setting("llama", {{"is_causal", false}}, {"'is_causal'"});
  check_setting("llama", {{"sliding_window", 47}}, {"'sliding_window'"});
  check_setting("llama", {{"rope_interleaved", true}}, {"'rope_interleaved'"});
  check_setting("llama", {{"partial_rotary_factor", 0.5}}, {"'partial_rotary_factor'"});
  check_setting("llama", {{"rope_parameters", {{"partial_rotary_factor", 0.5}}}},
                {"'partial_rotary_factor'"});
  check_setting("llama", {{"rope_parameters", {{"rope_type", "longrope"}}}},
                {"'rope_parameters'", "'longrope'"});
  check_setting("llama", {{"rope_scaling", {{"type", "su"}}}}, {"'rope_scaling'", "'su'"});
}

TEST_CASE("a setting that no model can have is refused by name") {
  check_setting("gpt2_erf", {{"n_head", 0}}, {"'n_head' in config.json", "from 1"});
  check_setting("gpt2_erf", {{"n_embd", 2147483647}}, {"'n_embd'", "1048576"});
  check_setting("gpt2_erf", {{"n_layer", "2"}}, {"'n_layer'", "whole number"});
  check_setting("gpt2_erf", {{"n_head", 4}}, {"4 heads", "15"});
  check_setting("llama", {{"rope_parameters", {{"rope_type", "llama3"}}}}, {"no 'factor'"});
  check_setting("llama", {{"rope_parameters", {{"rope_theta", 0}}}}, {"theta is 0"});
  const std::string generation = "generation_config.json";
  check_setting("llama", {{"eos_token_id", "</s>"}}, {"'eos_token_id'", generation}, generation);
  check_setting("llama", {{"top_p", 2}}, {"top-p is 2", generation}, generation);
  check_setting("llama", {{"repetition_penalty", 0}}, {"penalty is 0", generation}, generation);
  check_setting("llama", {{"repetition_penalty", 1e-40}}, {"the repetition penalty", generation}, generation);

  const Folder folder("llama");
  folder.write("config.json", R"({"model_type": "llama", "rms_norm_eps": NaN})");
  check_refused(folder, {"'rms_norm_eps'", "number"});
}

TEST_CASE("a folder's tensor that is wrong, missing or extra is named") {
  const std::string norm = "model.norm.weight";
  check_setting("gpt2_erf", {{"n_layer", 1000000}}, {"'h.2.ln_1.weight' is missing"});
  check_tensors(
      [&](auto& tensors) {
        tensors["model.tok.weight"] = tensors.extract("model.embed_tokens.weight").mapped();
      },
      {"'embed_tokens.weight' is missing", "the weights have 'model.layers.0.", " more"});
  check_tensors([&](auto& tensors) { tensors["final.weight"] = tensors.extract(norm).mapped(); },
                {"'norm.weight' is missing", "the weights have 'final.weight';"});
  const Folder one_layer_short("gpt2_erf");
  one_layer_short.edit_tensors([](auto& tensors) { tensors.erase("transformer.h.0.ln_2.bias"); });
  check_refused(one_layer_short, {"'h.0.ln_2.bias' is missing"});
  check_setting("gpt2_erf", {{"n_layer", 1}}, {"'transformer.h.1.attn.c_attn.bias' has no place"});
  check_setting("gpt2_erf", {{"n_inner", nullptr}},
                {"'transformer.h.0.mlp.c_fc.weight'", "[15, 22]", "[15, 60]"});
  check_setting("gpt2_old", {{"tie_word_embeddings", false}}, {"'lm_head.weight' is missing"});
  check_setting("llama_biases", {{"attention_bias", false}}, {"k_proj.bias' has no place"});
  check_tensors([&](auto& tensors) { tensors["model.layers.0.self_attn.q_norm.weight"] = tensors[norm]; },
                {"q_norm.weight' has no place"});
  check_tensors([&](auto& tensors) { tensors["norm.weight"] = tensors[norm]; }, {"norm.weight", "twice"});
  check_tensors([&](auto& tensors) { tensors[norm].type = "I32"; }, {norm, "'I32'", "BF16"});
  check_tensors([&](auto& tensors) { tensors[norm].bytes.resize(8); }, {norm, "8 bytes", "needs 72"});
}

TEST_CASE("a weight that is not finite is found by validate, under its name in the file") {
  const Folder folder("gpt2_erf");
  const std::string name = "transformer.h.1.mlp.c_fc.weight";
  folder.edit_tensors([&](auto& tensors) { tensors[name].bytes.replace(4 * 25, 4, "\xff\xff\xff\x7f"); });
  const Model model = folder.load();
  test::check_throws<ModelError>([&] { validate(model); }, {name, "NaN at [1, 3]"});
}
