#include <filesystem>

#include "microgpt_cuda/io/load.hpp"
#include "microgpt_cuda/io/save.hpp"
#include "support/checks.hpp"
#include "support/folder.hpp"

using namespace microgpt;
using Json = nlohmann::json;
using test::Folder;

TEST_CASE("a folder runs in the type of its matrices, whatever its config says") {
  CHECK(load(test::folder_path("gpt2")).config.type == ElementType::f32);
  CHECK(load(test::folder_path("gpt2_f16")).config.type == ElementType::f16);
  const Folder folder("llama_grouped");
  folder.set("config.json", {{"dtype", "float32"}});
  CHECK(folder.load().config.type == ElementType::bf16);
  folder.edit_tensors([](auto& tensors) { tensors["model.norm.weight"].type = "F16"; });
  CHECK(folder.load().config.type == ElementType::bf16);
  folder.edit_tensors([](auto& tensors) { tensors["model.layers.0.mlp.up_proj.weight"].type = "F16"; });
  CHECK(folder.load().config.type == ElementType::f32);
}

TEST_CASE("every folder loads to a sound model with nothing assumed but the end of dynamic RoPE") {
  const std::string name = GENERATE(from_range(test::folder_fixture_names()));
  CAPTURE(name);
  const Model model = load(test::folder_path(name));
  CHECK_NOTHROW(validate(model));
  CHECK(model.assumptions.size() == (name == "llama_dynamic" ? 1 : 0));
}

TEST_CASE("weights stay in their file's mapping, which outlives the file and a release") {
  Tensor up;
  std::vector<float> values;
  {
    const Folder folder("gpt2");
    const Model model = folder.load();
    up = model.weights.layers[1].mlp_up;
    const Tensor::Part& part = up.parts().at(0);
    const auto& other = model.weights.token_embedding.parts().at(0).bytes;
    CHECK(!(part.bytes.owner_before(other) || other.owner_before(part.bytes)));
    CHECK(part.name == "transformer.h.1.mlp.c_fc.weight");
    CHECK(part.transposed);
    values = up.matrix().values;
  }
  up.parts()[0].done_reading(up.columns());
  CHECK(up.matrix().values == values);
}

TEST_CASE("old mask buffers are skipped, and a missing head is tied") {
  const Model model = load(test::folder_path("gpt2_old"));
  CHECK(model.config.tied_head);
  CHECK(&model.weights.head() == &model.weights.token_embedding);
  CHECK(model.weights.layers[0].qkv_bias.columns() == 36);
}

TEST_CASE("a tied matrix loads under either name or both, and is untied where they differ") {
  const Folder folder("llama_grouped");
  const std::string embedding = "model.embed_tokens.weight";
  const std::vector<float> values = folder.load().weights.token_embedding.matrix().values;
  const bool keeps_both = GENERATE(false, true);
  folder.edit_tensors([&](auto& tensors) {
    tensors["lm_head.weight"] = tensors[embedding];
    if (!keeps_both) tensors.erase(embedding);
  });
  CHECK(folder.load().config.tied_head);
  CHECK(folder.load().weights.head().matrix().values == values);
  if (!keeps_both) return;
  folder.edit_tensors([](auto& tensors) { tensors["lm_head.weight"].bytes.replace(0, 2, "\x80\x3f"); });
  CHECK(!folder.load().config.tied_head);
  CHECK(folder.load().weights.head().at(0, 0) == 1);
  CHECK(folder.load().weights.token_embedding.matrix().values == values);
}

TEST_CASE("RoPE's settings are read in both spellings") {
  const Folder folder(GENERATE("llama3_version4", "llama3_version5"));
  const auto rotary = [&] { return folder.load().config.rotary.value_or(Rotary{}); };
  CHECK(rotary().theta == 500000);
  CHECK(rotary().factor == 8);
  CHECK(rotary().low_frequency_factor == 1.5F);
  CHECK(rotary().high_frequency_factor == 5);
  CHECK(rotary().original_context == 80);
  folder.set("config.json", {{"rope_scaling", nullptr},
                             {"rope_theta", nullptr},
                             {"rope_parameters", {{"rope_type", "default"}, {"rope_theta", 250000}}}});
  CHECK(rotary().theta == 250000);
  CHECK(rotary().factor == 1);
}

TEST_CASE("the end tokens are generation_config.json's, else config.json's, within the vocabulary") {
  const Folder folder("llama3_version5");
  const auto ends = [&] {
    const Config config = folder.load().config;
    std::vector<int> ids;
    for (int id = 0; id < config.vocabulary; ++id) {
      if (config.is_end(id)) ids.push_back(id);
    }
    return ids;
  };
  CHECK(ends() == std::vector{2, 7});
  folder.set("generation_config.json", {{"eos_token_id", nullptr}, {"bos_token_id", 50256}});
  folder.set("config.json", {{"eos_token_id", {128001, 5, -1}}});
  CHECK(ends() == std::vector{5});
  CHECK(folder.load().config.start_token == -1);
  folder.set("config.json", {{"eos_token_id", nullptr}});
  CHECK(ends().empty());
}

TEST_CASE("a folder's defaults are those of transformers") {
  const Folder folder(GENERATE("gpt2_erf", "gpt2_old"));
  const std::string file = std::filesystem::exists(folder.path("generation_config.json"))
                               ? "generation_config.json"
                               : "config.json";
  const auto defaults = [&](const Json& settings) {
    folder.set(file, settings);
    return folder.load().defaults;
  };
  const GenerationDefaults greedy = defaults({{"num_beams", 1}, {"bad_words_ids", Json::array()}});
  CHECK(greedy.samples == 1);
  CHECK(greedy.max_tokens == 128);
  CHECK(greedy.sampling.temperature == 0);
  CHECK(folder.load().assumptions.empty());

  const Sampling plain = defaults({{"do_sample", true}}).sampling;
  CHECK(plain.temperature == 1);
  CHECK(plain.top_k == 50);
  CHECK(plain.top_p == 1);
  const GenerationDefaults given =
      defaults({{"temperature", 0.75}, {"top_k", 7}, {"top_p", 0.5}, {"repetition_penalty", 1.25}});
  CHECK(given.sampling.temperature == 0.75F);
  CHECK(given.sampling.top_k == 7);
  CHECK(given.sampling.top_p == 0.5F);
  CHECK(given.repetition_penalty == 1.25F);
  CHECK(defaults({{"top_k", -1}}).sampling.top_k == 0);
  CHECK(defaults({{"do_sample", false}}).sampling.temperature == 0);

  folder.set(file, {{"min_p", 0.1}, {"num_beams", 4}});
  const std::vector<std::string> assumptions = folder.load().assumptions;
  REQUIRE(assumptions.size() == 2);
  test::check_message(assumptions[0], {"'min_p'", file, "ignored"});
  test::check_message(assumptions[1], {"'num_beams'"});
}

TEST_CASE("a tokenizer may be absent or smaller than the vocabulary, and a larger one is reported") {
  CHECK(load(test::folder_path("gpt2_erf")).tokenizer.size() == 0);
  CHECK(load(test::folder_path("llama")).tokenizer.size() == 36);
  const Folder folder("gpt2_erf");
  folder.write("tokenizer.json", test::contents(test::folder_path("gpt2/tokenizer.json")));
  test::check_message(folder.load().assumptions.at(0), {"267 tokens", "37"});
}

TEST_CASE("a folder of links loads, as Hugging Face's cache makes them") {
  const test::Scratch snapshot;
  for (const auto& file : std::filesystem::directory_iterator(test::folder_path("llama_sharded")))
    std::filesystem::create_symlink(file, snapshot.path(file.path().filename()));
  CHECK(load(snapshot.path()).config.head_size() == 64);
  for (const char* name : {"config.json", "model.safetensors.index.json", "model-00002-of-00003.safetensors"})
    CHECK(load(snapshot.path(name)).config.head_size() == 64);
}

TEST_CASE("model.safetensors stands for its folder, unless it is microGPT's") {
  CHECK(load(test::folder_path("gpt2/model.safetensors")).config.vocabulary == 267);
  const test::Scratch scratch;
  scratch.write("config.json", GENERATE(R"({"model_type": "microgpt"})", R"({"n_head": 4})"));
  CHECK(load(scratch.write("model.safetensors", test::contents(test::fixture("names").model_path)))
            .config.vocabulary == 27);
  const std::string alone =
      scratch.write("alone", test::contents(test::folder_path("gpt2/model.safetensors")));
  test::check_throws<ModelError>([&] { load(alone); }, {"folder", "config.json"});
}

TEST_CASE("a format goes beside a 16-bit type, and a type alone asks for dense matrices") {
  LoadOptions options;
  const auto config_of = [&](const char* name) { return load(test::folder_path(name), options).config; };
  CHECK_FALSE(config_of("gpt2").format.has_value());
  options.format = GENERATE(Format::w8, Format::w4g32, Format::w4);
  CHECK(config_of("gpt2").format == options.format);
  CHECK(config_of("gpt2").int4_layers == (options.format == Format::w4));
  CHECK(config_of("gpt2").type == ElementType::f16);
  CHECK(config_of("llama_grouped").type == ElementType::bf16);
  options.type = ElementType::f32;
  test::check_throws<ArgumentError>([&] { config_of("gpt2"); }, {"f16 or bf16"});
  options.format.reset();
  CHECK(config_of("gpt2").format == Format::dense);
  options.format = Format::w8;
  options.int4_layers = true;
  test::check_throws<ArgumentError>([&] { config_of("gpt2"); }, {"int4_layers", "w8"});
}

TEST_CASE("4-bit layers go beside the type that is given, else the file's 16-bit one, else f16") {
  LoadOptions options;
  const auto config_of = [&](const char* name) { return load(test::folder_path(name), options).config; };
  CHECK_FALSE(config_of("gpt2_f16").int4_layers);
  options.int4_layers = true;
  CHECK(config_of("gpt2_f16").int4_layers);
  CHECK(config_of("llama_grouped").type == ElementType::bf16);
  CHECK(config_of("gpt2_erf").type == ElementType::f16);
  options.type = ElementType::bf16;
  CHECK(config_of("gpt2_erf").type == ElementType::bf16);
  options.type = ElementType::f32;
  test::check_throws<ArgumentError>([&] { config_of("gpt2_f16"); }, {"4-bit", "f16 or bf16"});
}

TEST_CASE("any model takes a type and a shorter context") {
  const std::string path =
      GENERATE(test::folder_path("gpt2_f16"), test::folder_path("llama"), test::fixture("names").model_path);
  const Model whole = load(path);
  LoadOptions options;
  options.type = ElementType::bf16;
  options.context = 5;
  const Model model = load(path, options);
  CHECK_NOTHROW(validate(model));
  CHECK(model.config.type == ElementType::bf16);
  CHECK(model.config.context == 5);
  if (!model.config.rotary)
    CHECK(model.weights.position_embedding.at(4, 3) == whole.weights.position_embedding.at(4, 3));
  for (const int context : {0, whole.config.context + 1}) {
    options.context = context;
    test::check_throws<ArgumentError>([&] { load(path, options); },
                                      {"LoadOptions::context", std::to_string(whole.config.context)});
  }
}

TEST_CASE("a folder takes no checkpoint's option, and cannot be saved as a model file") {
  LoadOptions options;
  options.heads = 4;
  test::check_throws<ArgumentError>([&] { load(test::folder_path("gpt2"), options); },
                                    {"LoadOptions::heads", "leave it out"});
  const test::Scratch scratch;
  test::check_throws<ModelError>([&] { save(load(test::folder_path("gpt2")), scratch.path("out")); },
                                 {"only microGPT", "LayerNorm"});
  CHECK(std::filesystem::is_empty(scratch.path()));
}

TEST_CASE("a folder's chat template is its own file's, or else its tokenizer_config.json's") {
  const Folder folder("llama");
  CHECK(folder.load().chat_template.empty());
  folder.write("tokenizer_config.json", R"({"chat_template": "one"})");
  CHECK(folder.load().chat_template == "one");
  folder.write("tokenizer_config.json", R"({"chat_template": [{"name": "tool_use", "template": "tools"},
                                                              {"name": "default", "template": "two"}]})");
  CHECK(folder.load().chat_template == "two");
  folder.write("chat_template.jinja", "\xEF\xBB\xBFthree é\n");
  CHECK(folder.load().chat_template == "three é\n");
  folder.write("chat_template.jinja", "Latin-1 \xE9");
  CHECK(folder.load().chat_template.empty());
  test::check_message(folder.load().assumptions.at(0), {"chat_template.jinja", "UTF-8"});
}
