// Sound GGUF files. drivers/every_gguf_test.cpp has their logits.
#include "support/gguf.hpp"

#include <sys/stat.h>

#include <cmath>
#include <thread>

#include "microgpt_cuda/io/load.hpp"
#include "support/checks.hpp"
#include "support/folder.hpp"

using namespace microgpt;
using test::Gguf;
using test::windows_of;

namespace {

Model gguf_with(const std::string& name, const nlohmann::json& changes) {
  return load_from_memory(Gguf::fixture(name).with(changes).bytes());
}

nlohmann::json gguf_ids(const std::string& name) {
  return nlohmann::json::parse(test::contents(test::gguf_folder + "ids.json")).at(name);
}

}  // namespace

TEST_CASE("each block type stays packed, and decodes to the gguf package's weights exactly") {
  const std::string name = GENERATE(from_range(test::gguf_block_types));
  CAPTURE(name);
  const Model model = load(test::gguf_path(name));
  const Tensor& embedding = model.weights.token_embedding;
  const std::vector<float> expected = test::gguf_expected(name + " weights").values;
  std::vector<float> weights = embedding.matrix().values;
  weights.resize(expected.size());
  CHECK(weights == expected);
  CHECK(embedding.at(1, 37) == expected.at(embedding.columns() + 37));

  const bool is_8_bit = name == "Q8_0" || name == "Q5_0" || name == "IQ4_NL";
  const Format format = name == "Q4_0" ? Format::w4g32 : is_8_bit ? Format::w8 : Format::dense;
  CHECK(model.config.type == ElementType::f16);
  CHECK(detail::vocabulary_format(model.config, embedding) == format);
  CHECK(detail::layer_format(model.config, model.weights.layers.at(0).qkv) == format);
  for (const Tensor::Part& part : model.weights.layers.at(0).qkv.parts()) {
    REQUIRE(part.packing != nullptr);
    CHECK(part.packing->name == name);
  }
  if (format == Format::dense) return;
  const Tensor::Part& part = embedding.parts().at(0);
  const detail::CodedGroup group = part.packing->group(part.address(32));
  for (int i = 0; i < 32; ++i) CHECK(to_float(group.scale) * group.codes[i] == expected[32 + i]);
}

TEST_CASE("a GGUF file that is not quantised runs in its matrices' type") {
  CHECK(load(test::gguf_path("qwen2")).config.type == ElementType::f32);
  CHECK(load(test::gguf_path("qwen3")).config.type == ElementType::bf16);
  CHECK(load(test::gguf_path("gpt2")).config.type == ElementType::f16);  // though its positions are f32
}

TEST_CASE("a GGUF file is known by its content, and loads from memory and from a pipe") {
  const std::string bytes = test::contents(test::gguf_path("Q4_0"));
  const std::vector<float> expected = load(test::gguf_path("Q4_0")).weights.layers.at(0).qkv.matrix().values;
  const auto check = [&](const Model& model) {
    CHECK(model.weights.layers.at(0).qkv.matrix().values == expected);
  };
  const test::Scratch folder;
  check(load(folder.write("sha256-0123", bytes)));
  check(load_from_memory(std::string(bytes)));
  check(load_from_memory("GGUF" + Gguf::number<std::uint32_t>(2) + bytes.substr(8)));
  check(load_from_memory(Gguf(bytes).with({{"general.alignment", 4096}}).bytes(4096)));

  REQUIRE(mkfifo(folder.path("pipe").c_str(), 0600) == 0);
  std::thread writer([&] { folder.write("pipe", bytes); });
  CHECK_NOTHROW(check(load(folder.path("pipe"))));
  writer.join();
}

TEST_CASE("a GGUF file in another model's folder is not taken for a part of it") {
  const test::Folder folder("llama");
  for (const char* name :
       {"model-0.6B-Q8_0.gguf", "model-00001-of-00001.gguf", "pytorch_model.gguf", "pytorch_model-q8.bin"}) {
    CAPTURE(name);
    const Model model = load(folder.write(name, test::contents(test::gguf_path("Q8_0"))));
    CHECK(model.weights.token_embedding.format() == Format::w8);
  }
}

TEST_CASE("a GGUF file takes the options of any model, and none of a checkpoint's") {
  LoadOptions options;
  options.context = 7;
  const Model model = load(test::gguf_path("gpt2"), options);
  CHECK_NOTHROW(validate(model));
  CHECK(model.config.context == 7);
  CHECK(model.full_context == 20);
  options.heads = 2;
  test::check_throws<ArgumentError>([&] { load(test::gguf_path("gpt2"), options); },
                                    {"heads", "a GGUF file"});
}

TEST_CASE(
    "a Llama's rows are reordered the same whether its queries, keys and values are one tensor or three") {
  Gguf file = Gguf::fixture("Q8_0");
  const std::vector<float> expected = load_from_memory(file.bytes()).weights.layers.at(0).qkv.matrix().values;
  file.tensors["blk.0.attn_qkv.weight"] = file.tensors.at("blk.0.attn_q.weight");  // the others follow it
  file.tensors["blk.0.attn_qkv.weight"]["sizes"] = {64, 64};
  for (const char* name : {"blk.0.attn_q.weight", "blk.0.attn_k.weight", "blk.0.attn_v.weight"})
    file.tensors.erase(name);
  CHECK(load_from_memory(file.bytes()).weights.layers.at(0).qkv.matrix().values == expected);
}

TEST_CASE("a GGUF file's windows follow its period or its flags") {
  const char* pattern = "gemma3.attention.sliding_window_pattern";
  CHECK(windows_of(load(test::gguf_path("gemma3")).config) == std::vector{8, 8, 8, 8, 8, 0});
  CHECK(windows_of(gguf_with("gemma3", {{pattern, 2}}).config) == std::vector{8, 0, 8, 0, 8, 0});
  const Config flagged = gguf_with("gemma3", {{pattern, {false, true, true, false, false, true}}}).config;
  CHECK(windows_of(flagged) == std::vector{0, 8, 8, 0, 0, 8});
  CHECK(flagged.layer(0).rotary.value_or(Rotary{}).factor == 8);
  CHECK(flagged.layer(1).rotary == Rotary{});
  CHECK(windows_of(gguf_with("llama3", {{"llama.attention.sliding_window", 5}}).config) == std::vector{5, 5});
}

TEST_CASE(
    "Gemma 3's two thetas are read in llama.cpp's spelling or Ollama's, and only its logits are capped") {
  Gguf file = Gguf::fixture("gemma3").with(
      {{"gemma3.rope.freq_base", nullptr}, {"gemma3.rope.freq_base_swa", nullptr}});
  const auto thetas_after = [&](const nlohmann::json& changes) {
    file = file.with(changes);
    const Config config = load_from_memory(file.bytes()).config;
    return std::vector{config.layer(5).rotary.value_or(Rotary{0}).theta,
                       config.layer(0).rotary.value_or(Rotary{0}).theta};
  };
  CHECK(thetas_after(nlohmann::json::object()) == std::vector{1e6F, 1e4F});
  CHECK(thetas_after({{"gemma3.rope.global.freq_base", 500}, {"gemma3.rope.local.freq_base", 50}}) ==
        std::vector{500.F, 50.F});
  CHECK(thetas_after({{"gemma3.rope.freq_base", 700}, {"gemma3.rope.freq_base_swa", 70}}) ==
        std::vector{700.F, 70.F});
  CHECK(gguf_with("gemma3", {{"gemma3.final_logit_softcapping", 30}}).config.logit_cap == 30);
  CHECK(gguf_with("qwen2", {{"qwen2.final_logit_softcapping", 30}}).config.logit_cap == 0);
}

TEST_CASE("a window is ignored in the architectures that have none") {
  for (const auto& [name, architecture] :
       {std::pair{"qwen2", "qwen2"}, {"qwen3", "qwen3"}, {"smollm3", "smollm3"}, {"gpt_neox", "gptneox"}}) {
    const Config config =
        gguf_with(name, {{detail::message(architecture, ".attention.sliding_window"), 5}}).config;
    CHECK(windows_of(config) == std::vector<int>(config.layers, 0));
  }
}

TEST_CASE("RoPE's scaling is read in each of GGUF's spellings") {
  const auto factor = [](const nlohmann::json& changes) {
    return gguf_with("llama_linear", changes).config.rotary.value_or(Rotary{}).factor;
  };
  CHECK(factor({{"llama.rope.scaling.type", nullptr}}) == 2.5F);
  CHECK(factor({{"llama.rope.scaling.type", "none"}}) == 1);
  CHECK(factor({{"llama.rope.scaling.factor", 0}}) == 1);
  CHECK(factor({{"llama.rope.scaling.factor", nullptr}, {"llama.rope.scale_linear", 4}}) == 4);
  CHECK(load(test::gguf_path("gpt_neox_old")).config.context == 40);
}

TEST_CASE("a GGUF file's tokenizer gives llama.cpp's ids") {
  const std::string name = GENERATE("byte_level", "sentencepiece");
  const nlohmann::json expected = gguf_ids(name);
  for (const nlohmann::json& entry : expected.at("cases")) {
    CAPTURE(name, entry.at("metadata").dump());
    const Tokenizer tokenizer = gguf_with(name, entry.at("metadata")).tokenizer;
    CHECK(tokenizer.with_special_tokens(tokenizer.encode(expected.at("text").get<std::string>())) ==
          entry.at("ids").get<std::vector<int>>());
    const std::string shown = " a  é 영😀\n<think><table>";
    const char* special = name == "byte_level" ? "<|im_end|>" : "<end_of_turn>";
    CHECK(tokenizer.decode(tokenizer.encode(shown + special)) == shown);
  }
}

TEST_CASE("Qwen's and Pythia's tokenizers bring a text to NFC, and SmolLM3's is Llama 3's with no start") {
  const auto tokenizer = [](const char* split) {
    return gguf_with("byte_level", {{"tokenizer.ggml.pre", split}}).tokenizer;
  };
  for (const char* split : {"qwen2", "olmo"})
    CHECK(tokenizer(split).encode("cafe\u0301") == tokenizer(split).encode("caf\u00E9"));
  CHECK(tokenizer("gpt-2").encode("cafe\u0301") != tokenizer("gpt-2").encode("caf\u00E9"));
  const auto text = gguf_ids("byte_level").at("text").get<std::string>();
  CHECK(tokenizer("smaug-bpe").with_special_tokens(tokenizer("smaug-bpe").encode(text)) ==
        tokenizer("llama-bpe").encode(text));
}

TEST_CASE("tokens of one score merge from the left, unless all have it") {
  const auto with_scores = [](std::vector<double> scores) {
    return gguf_with("sentencepiece", {{"tokenizer.ggml.tokens", {"a", "b", "c", "bc", "ab"}},
                                       {"tokenizer.ggml.scores", scores},
                                       {"tokenizer.ggml.token_type", nullptr},
                                       {"tokenizer.ggml.add_space_prefix", false}});
  };
  CHECK(with_scores({0, 0, 0, -2, -1}).tokenizer.encode("abc") == std::vector{4, 2});
  CHECK(with_scores({0, 0, 0, -1, -2}).tokenizer.encode("abc") == std::vector{0, 3});
  CHECK(with_scores({0, 0, 0, -1, -1}).tokenizer.encode("abc") == std::vector{4, 2});
  const Model unscored = with_scores({-1000, -1000, -1000, -1000, -1000});
  CHECK(unscored.tokenizer.encode("abc") == std::vector{0, 3});
  test::check_message(unscored.assumptions.at(0), {"order of their ids"});
}

TEST_CASE("a GGUF file that names no split takes its architecture's, and says so") {
  const Model model = gguf_with("qwen2", {{"tokenizer.ggml.model", "gpt2"},
                                          {"tokenizer.ggml.tokens", {"1", "2", "12"}},
                                          {"tokenizer.ggml.merges", {"1 2"}}});
  CHECK(model.tokenizer.encode("12") == std::vector{0, 1});
  test::check_message(model.assumptions.at(0), {"tokenizer.ggml.pre", "qwen2"});
}

TEST_CASE("a GGUF file gives its start and end tokens, its sampling and its chat template") {
  const Model chat = load(test::gguf_path("byte_level"));
  CHECK(chat.config.start_token == 0);
  CHECK(chat.config.end_token == 0);
  CHECK(chat.config.more_end_tokens == std::vector{chat.tokenizer.special_id("<|im_end|>").value_or(-1)});
  CHECK(chat.tokenizer.size() == chat.config.vocabulary - 5);  // the rest are padding
  CHECK(chat.chat_template == "{% for m in messages %}«{{ m.content }}»\n{% endfor %}");
  CHECK(chat.defaults.sampling.temperature == 0.5F);
  CHECK(chat.defaults.sampling.top_k == 20);
  CHECK(chat.defaults.sampling.top_p == 0.75F);
  CHECK(chat.defaults.repetition_penalty == 1.25F);
  REQUIRE(chat.assumptions.size() == 1);
  test::check_message(chat.assumptions[0], {"min_p", "ignored"});
  CHECK(gguf_with("byte_level", {{"general.sampling.temp", nullptr}}).defaults.sampling.temperature == 1);

  const Model plain = load(test::gguf_path("sentencepiece"));
  CHECK(plain.config.start_token == 1);
  CHECK(plain.config.end_token == 2);
  CHECK(plain.config.more_end_tokens == std::vector{3});  // <end_of_turn>
  CHECK(plain.defaults.sampling.temperature == 0);
  CHECK(plain.chat_template.empty());
  CHECK(plain.assumptions.empty());

  const Model changed = gguf_with("sentencepiece", {{"tokenizer.ggml.add_bos_token", false},
                                                    {"tokenizer.ggml.add_eos_token", true},
                                                    {"tokenizer.ggml.bos_token_id", 4294967295U},
                                                    {"tokenizer.ggml.eot_token_id", 9}});
  CHECK(changed.tokenizer.with_special_tokens({7}) == std::vector{7, 2});
  CHECK(changed.config.start_token == -1);
  CHECK(changed.config.more_end_tokens == std::vector{9, 3});
}

TEST_CASE("Gemma's <eos> ends a sample, though its file names <end_of_turn>") {
  Gguf file = Gguf::fixture("sentencepiece").with({{"tokenizer.ggml.eos_token_id", 3}});
  file.metadata["tokenizer.ggml.tokens"][2] = "<eos>";
  const Config config = load_from_memory(file.bytes()).config;
  CHECK(config.end_token == 3);
  CHECK(config.more_end_tokens == std::vector{2});
}
