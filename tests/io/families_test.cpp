// How each family's config.json becomes a table of layers. every_family_test.cpp checks what they compute.
#include <functional>

#include "microgpt_cuda/drivers/cpu.hpp"
#include "microgpt_cuda/io/load.hpp"
#include "support/checks.hpp"
#include "support/folder.hpp"

using namespace microgpt;
using Json = nlohmann::json;
using test::windows_of;

namespace {

Config config_with(const std::string& fixture, const Json& settings = Json::object()) {
  const test::Folder folder(fixture);
  folder.set("config.json", settings);
  return folder.load().config;
}

/// A change to a fixture's model, which stands for a driver that lacks an option.
struct Omission {
  const char* option;
  const char* fixture;
  std::function<void(Model&)> apply;
};

template <class Change>
std::function<void(Model&)> in_each_layer(Change change) {
  return [change](Model& model) {
    detail::tabulate_layers(model.config);
    for (int index = 0; index < model.config.layers; ++index)
      change(model.config.own_layers[index], model.weights.layers[index]);
  };
}

std::vector<Omission> omissions() {
  const auto in_each_row = [](auto change) {
    return in_each_layer([change](LayerConfig& row, LayerWeights& /*weights*/) { change(row); });
  };
  const auto widen_window = in_each_row([](auto& row) { row.window += row.window > 0 ? 1 : 0; });
  const auto drop_head_norms = in_each_layer([](LayerConfig& row, LayerWeights& weights) {
    row.head_norms = false;
    weights.query_norm_gain = weights.key_norm_gain = {};
  });
  const auto swap_head_norms = in_each_layer([](LayerConfig& /*row*/, LayerWeights& weights) {
    std::swap(weights.query_norm_gain, weights.key_norm_gain);
  });
  const auto drop_output_norms = in_each_layer([](LayerConfig& row, LayerWeights& weights) {
    row.output_norms = false;
    weights.attention_output_norm = weights.mlp_output_norm = {};
  });
  const auto use_one_rope = [](Model& model) {
    for (LayerConfig& row : model.config.own_layers) row.rotary = model.config.rotary;
  };
  return {{"a short window's edge", "gemma3", widen_window},
          {"a long window's edge", "qwen3_window", widen_window},
          {"norms on heads", "qwen3", drop_head_norms},
          {"a gain for queries and one for keys", "qwen3", swap_head_norms},
          {"norms on outputs", "gemma3", drop_output_norms},
          {"RoPE by layer", "gemma3", use_one_rope},
          {"layers without RoPE", "smollm3", use_one_rope},
          {"the scale of scores", "gemma3", in_each_row([](auto& row) { row.score_scale = 0.25F; })},
          {"the parallel residual", "gpt_neox", in_each_row([](auto& row) { row.parallel = false; })},
          {"partial rotation", "gpt_neox", in_each_row([](auto& row) { row.rotary->own_size = {}; })},
          {"linear scaling", "llama_linear", in_each_row([](auto& row) { row.rotary->factor = 1; })},
          {"YaRN's factor", "llama_yarn", in_each_row([](auto& row) { row.rotary->factor = 1; })},
          {"YaRN's amplitude", "llama_yarn", in_each_row([](auto& row) { row.rotary->amplitude = 1; })},
          {"YaRN's truncate", "llama_yarn", in_each_row([](auto& row) { row.rotary->whole_blend = true; })},
          {"the embedding's scale", "gemma3", [](Model& model) { model.config.embedding_scale = 1; }},
          {"the cap on logits", "gemma3_version4", [](Model& model) { model.config.logit_cap = 0; }}};
}

}  // namespace

TEST_CASE("a driver that lacked an option would fail a fixture, even in 16 bits") {
  const ElementType type = GENERATE(ElementType::f16, ElementType::bf16);
  for (const Omission& omission : omissions()) {
    CAPTURE(omission.option, name(type));
    test::Fixture fixture = test::folder_fixture(omission.fixture, type);
    omission.apply(fixture.model);
    const Matrix logits = Engine{fixture.model, cpu_driver}.logits(fixture.tokens);
    CHECK(fixture.error_over_transformers(logits.values) > 1.5);
  }
}

TEST_CASE("a model whose layers are all plain has no table of layers") {
  for (const char* name :
       {"qwen2", "mistral", "llama_linear", "llama_dynamic", "llama_yarn", "gpt_neox_old"}) {
    CAPTURE(name);
    CHECK(config_with(name).own_layers.empty());
  }
  CHECK(config_with("smollm3", {{"no_rope_layers", {1, 1, 1}}}).own_layers.empty());
}

TEST_CASE("a window that hides nothing within the context is dropped") {
  CHECK(windows_of(config_with("mistral", {{"sliding_window", 11}})) == std::vector{11});
  CHECK(config_with("mistral", {{"sliding_window", 12}}).own_layers.empty());
  LoadOptions options;
  options.context = 4;
  CHECK(load(test::folder_path("mistral_window"), options).config.own_layers.empty());
}

TEST_CASE("each family gives windows to the layers that transformers does") {
  CHECK(windows_of(config_with("qwen2", {{"use_sliding_window", true}})) == std::vector{4, 4});
  CHECK(windows_of(config_with("qwen2_window")) == std::vector{0, 20});
  CHECK(windows_of(config_with("qwen2_window", {{"sliding_window", nullptr}})) == std::vector{0, 0});
  CHECK(windows_of(config_with("gemma3", {{"layer_types", nullptr}})) == std::vector{8, 8, 8, 8, 8, 0});
  CHECK(windows_of(config_with("gemma3", {{"layer_types", nullptr}, {"sliding_window_pattern", 3}})) ==
        std::vector{8, 8, 0, 8, 8, 0});
  CHECK(windows_of(config_with("ministral", {{"model_type", "mistral"}})) == std::vector{0, 3});
  CHECK(windows_of(config_with("smollm3_window")) == std::vector{0, 17});
}

TEST_CASE("YaRN stretches the context, and no other scaling does") {
  const auto with_scaling = [](const Json& scaling) {
    return config_with("llama_linear", {{"rope_scaling", scaling}});
  };
  const char* original = "original_max_position_embeddings";
  CHECK(with_scaling({{"type", "yarn"}, {"factor", 4}}).context == 80);
  CHECK(with_scaling({{"type", "yarn"}, {"factor", 4}, {original, 8}}).context == 32);
  CHECK(with_scaling({{"type", "yarn"}, {"factor", 2}, {original, 8}}).context == 20);
  CHECK(with_scaling({{"type", "yarn"}, {"factor", 1e9}}).context == Config::max_size);
  CHECK(
      with_scaling({{"type", "yarn"}, {"factor", nullptr}, {original, 8}}).rotary.value_or(Rotary{}).factor ==
      2.5F);
  CHECK(with_scaling({{"type", "linear"}, {"factor", 4}}).context == 20);
  CHECK(with_scaling({{"type", "dynamic"}, {"factor", 4}}).context == 20);
}

TEST_CASE("dynamic scaling is noted, in each spelling") {
  const auto assumptions = [](const char* fixture, const Json& settings) {
    const test::Folder folder(fixture);
    folder.set("config.json", settings);
    return folder.load().assumptions;
  };
  const Json dynamic{{"rope_type", "dynamic"}, {"factor", 4}};
  for (const auto& notes : {assumptions("llama_dynamic", Json::object()),
                            assumptions("qwen2", {{"rope_scaling", nullptr}, {"rope_parameters", dynamic}}),
                            assumptions("gemma3", {{"rope_scaling", nullptr},
                                                   {"rope_parameters", {{"full_attention", dynamic}}}})}) {
    REQUIRE(notes.size() == 1);
    test::check_message(notes[0], {"max_position_embeddings", "'dynamic'", "plain RoPE"});
  }
  CHECK(assumptions("llama_linear", Json::object()).empty());
}

TEST_CASE("a family's setting that is not implemented, or that no model can have, is refused by name") {
  const auto check = [](const char* fixture, const Json& settings, const std::vector<std::string>& parts) {
    test::check_throws<ModelError>([&] { config_with(fixture, settings); }, parts);
  };
  check("gemma3", {{"use_bidirectional_attention", true}}, {"'use_bidirectional_attention'", "lacks"});
  check("gemma3", {{"model_type", "gemma3"}}, {"'gemma3'", "gemma3_text"});
  check("gemma3", {{"sliding_window", nullptr}}, {"'sliding_window'", "layer 0 slides"});
  check("gemma3", {{"query_pre_attn_scalar", 0}}, {"'query_pre_attn_scalar'", "above 0"});
  check("gemma3", {{"final_logit_softcapping", -1}}, {"'final_logit_softcapping'", "above 0"});
  check("gemma3", {{"rope_parameters", {{"sliding_attention", {{"rope_type", "longrope"}}}}}},
        {"'sliding_attention'", "'longrope'"});
  check("qwen3", {{"layer_types", {"full_attention"}}}, {"'layer_types'", "1 entries for 2 layers"});
  check("qwen3", {{"layer_types", {"full_attention", "linear_attention"}}}, {"'linear_attention'", "lacks"});
  check("qwen3", {{"partial_rotary_factor", 0.5}}, {"'partial_rotary_factor'"});
  check("qwen3", {{"rope_parameters", {{"full_attention", {{"rope_theta", 5}}}}}}, {"'full_attention'"});
  check("qwen3_window", {{"use_sliding_window", false}}, {"'use_sliding_window'", "'layer_types'"});
  check("mistral", {{"sliding_window", -4}}, {"'sliding_window'"});
  check("smollm3", {{"no_rope_layers", {1, 0}}}, {"'no_rope_layers'", "2 entries for 3 layers"});
  check("smollm3_window", {{"no_rope_layer_interval", 0}}, {"'no_rope_layer_interval'"});
  check("gpt_neox_old", {{"rotary_pct", 1.5}}, {"'rotary_pct'", "at most 1"});
  check("gpt_neox_old", {{"rotary_pct", 0.25}}, {"turns 3 elements", "even"});
  check("llama_linear", {{"rope_scaling", {{"type", "linear"}}}}, {"no 'factor'"});
  check("llama_linear", {{"rope_scaling", {{"type", "yarn"}, {"factor", 0}}}}, {"'factor'", "above 0"});
}

TEST_CASE("a table of layers that no model can have is refused") {
  const auto check = [](auto change, const std::string& part) {
    Config config = config_with("gemma3");
    change(config.own_layers);
    test::check_throws<ModelError>([&] { validate(config); }, {part});
  };
  check([](auto& rows) { rows.pop_back(); }, "5 rows for 6 layers");
  check([](auto& rows) { rows[1].window = -1; }, "window is -1");
  check([](auto& rows) { rows[1].score_scale = 0; }, "score_scale is 0");
  check([](auto& rows) { rows[1].rotary->own_size = 18; }, "turns 18 elements of a head of 16");
}
