// Adapters that peft saved, and what it computes with them: see tests/fixtures/make_adapters.py.
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/drivers/cpu.hpp"
#include "support/checks.hpp"
#include "support/folder.hpp"
#include "support/hub_cache.hpp"

using namespace microgpt;

namespace {

constexpr const char* adapters = MICROGPT_SOURCE_DIR "/tests/fixtures/adapters";

std::vector<std::string> adapter_names() {
  std::vector<std::string> names;
  for (const auto& folder : std::filesystem::directory_iterator(adapters))
    names.push_back(folder.path().filename());
  return names;
}

/// A copy of an adapter, for a test to change.
class Adapter : public test::Folder {
 public:
  explicit Adapter(const std::string& name)
      : Folder("../adapters/" + name),
        expected_(nlohmann::json::parse(test::contents(path("expected.json")))) {
    options.type = ElementType::f32;
    options.lora = path();
  }

  Model merged() const { return microgpt::load(test::folder_path(expected_.at("model")), options); }

  void check_logits(double tolerance = 1e-4) const {
    const Matrix logits = Engine{merged(), cpu_driver}.logits(expected_.at("tokens").get<std::vector<int>>());
    test::check_close(std::vector<float>(logits.row(logits.rows - 1), logits.row(logits.rows)),
                      expected_.at("last_logits").get<std::vector<double>>(), tolerance);
  }

  void check_refused(const std::vector<std::string>& parts) const {
    test::check_throws<ModelError>([&] { merged(); }, parts);
  }

  template <class Change>
  void edit(Change change) const {
    edit_tensors(change, "adapter_model.safetensors");
  }

  /// Drops the tensors whose names hold `part`.
  void drop(const std::string& part) const {
    edit([&](auto& tensors) {
      for (auto& [name, tensor] : std::exchange(tensors, {})) {
        if (name.find(part) == std::string::npos) tensors[name] = tensor;
      }
    });
  }

  LoadOptions options;

 private:
  nlohmann::json expected_;
};

}  // namespace

TEST_CASE("a merged adapter gives the logits of peft") {
  const std::string name = GENERATE(from_range(adapter_names()));
  CAPTURE(name);
  Adapter(name).check_logits();
}

TEST_CASE("an adapter in f32 leaves a model its own type, and goes with any format") {
  Adapter adapter("plain");
  const Matrix exact = adapter.merged().weights.layers[0].qkv.matrix();
  adapter.options.type.reset();
  adapter.options.format = Format::w8;
  const Model model = adapter.merged();
  CHECK(model.config.type == ElementType::bf16);
  CHECK(detail::layer_format(model.config, model.weights.layers[0].qkv) == Format::w8);
  std::vector<float> rounded = exact.values;
  for (float& value : rounded) value = rounded_to<BFloat16>(value);
  CHECK(model.weights.layers[0].qkv.matrix().values == rounded);
}

TEST_CASE("a head stays tied unless the adapter makes it differ from the embedding") {
  CHECK(Adapter("plain").merged().config.tied_head);
  CHECK_FALSE(Adapter("saved_embedding").merged().config.tied_head);
  const Adapter adapter("tied");
  adapter.drop("lm_head");
  CHECK(adapter.merged().config.tied_head);
  adapter.check_logits();
}

TEST_CASE("the matrix that an adapter saves beneath a tied head is the embedding too") {
  const Adapter adapter("head");
  adapter.edit([](auto& tensors) {
    std::string& bytes = tensors.at("base_model.model.lm_head.base_layer.weight").bytes;
    bytes.assign(bytes.size(), '\0');
  });
  CHECK(adapter.merged().weights.token_embedding.at(1, 1) == 0);
}

TEST_CASE("fan_in_fan_out is overruled by how the model stores a matrix, as in peft") {
  const Adapter adapter(GENERATE("conv1d", "plain"));
  adapter.set("adapter_config.json", {{"fan_in_fan_out", GENERATE(false, true)}});
  adapter.check_logits();
}

TEST_CASE("an adapter is found by its files, and by its name in the hub's cache") {
  Adapter adapter("stable");
  const test::HubCache cache;
  cache.add("models--owner--tuned", adapter.path());
  for (const std::string& path : {adapter.path("adapter_model.safetensors"), std::string("owner/tuned")}) {
    adapter.options.lora = path;
    adapter.check_logits();
  }
  adapter.options.lora = "owner/absent";
  adapter.check_refused(
      {"'owner/absent'", "hf download owner/absent adapter_config.json adapter_model.safetensors"});
}

TEST_CASE("an adapter that is more than a sum is refused by the setting's name") {
  using Setting = std::pair<const char*, const char*>;
  const auto [key, value] = GENERATE(
      Setting{"peft_type", R"("IA3")"}, Setting{"use_dora", "true"}, Setting{"lora_bias", "true"},
      Setting{"init_lora_weights", R"("pissa_niter_4")"}, Setting{"layer_replication", "[[0, 1], [0, 1]]"},
      Setting{"alora_invocation_tokens", "[1]"}, Setting{"trainable_token_indices", "[0]"});
  const Adapter adapter("plain");
  adapter.set("adapter_config.json", {{key, nlohmann::json::parse(value)}});
  adapter.check_refused({detail::quote(key) + " in adapter_config.json", "merge_and_unload"});
}

TEST_CASE("a pattern matches a module's name or its end, and one that cannot be read is refused") {
  const auto matches = [](const char* pattern) {
    return detail::lora::ModulePattern(pattern).matches("model.layers.12.mlp.up_proj");
  };
  for (const char* pattern : {"up_proj", "^model.*", R"(layers\.\d+\..*)", "x|mlp.up_proj", R"([\w]+_proj$)",
                              ".*", R"(\d{2}\..*?)", R"((?!down)\w+)"})
    CHECK(matches(pattern));
  for (const char* pattern : {"proj", "^layers.*", "mlp", R"(layers\.\d\..*)", R"(up\.proj)"})
    CHECK_FALSE(matches(pattern));
  for (const char* pattern : {R"(\bup)", "(?<!up).*", "(a*)*", "(^)*", "(up", "up\\", "a+++++++++"})
    test::check_throws<ModelError>([&] { matches(pattern); }, {"the pattern " + detail::quote(pattern)});
}

TEST_CASE("a pattern that would take for ever is refused") {
  const auto [part, fault] = GENERATE(std::pair{"(a*)*", "does not read"}, std::pair{"(^)*", "does not read"},
                                      std::pair{".*", "too many steps"}, std::pair{"(|)", "too many steps"});
  std::string pattern;
  for (int count = 0; count < 60; ++count) pattern += part;
  const Adapter adapter("plain");
  adapter.set("adapter_config.json", {{"alpha_pattern", {{pattern + "!", 2}}}});
  adapter.check_refused({"the pattern", fault});
}

TEST_CASE("an adapter that is damaged, or another model's, is refused with the cause") {
  Adapter adapter("stable");
  SECTION("another model") {
    test::check_throws<ModelError>([&] { load(test::folder_path("qwen2"), adapter.options); },
                                   {"k_proj.lora_", "has shape", "trained on"});
    test::check_throws<ModelError>([&] { load(test::folder_path("gpt2"), adapter.options); },
                                   {"has no place", "trained on"});
  }
  SECTION("another rank") {
    adapter.set("adapter_config.json", {{"r", 4}});
    adapter.check_refused({"has shape", "the rank in adapter_config.json"});
  }
  SECTION("patterns that are a list") {
    adapter.set("adapter_config.json", {{"alpha_pattern", {1, 2}}});
    adapter.check_refused({"'alpha_pattern'", "a JSON object"});
  }
  SECTION("one factor") {
    const bool lacks_a = GENERATE(false, true);
    adapter.drop(lacks_a ? "k_proj.lora_A" : "k_proj.lora_B");
    adapter.check_refused({lacks_a ? "k_proj.lora_B.weight' has no place" : "but no B"});
  }
  SECTION("no tensor") {
    adapter.write("adapter_model.safetensors", std::string("\2\0\0\0\0\0\0\0{}", 10));
    adapter.check_refused({"holds no tensor"});
  }
  SECTION("NaN") {
    adapter.edit([](auto& tensors) { tensors.begin()->second.bytes.replace(0, 4, "\xff\xff\xff\xff"); });
    test::check_throws<ModelError>([&] { validate(adapter.merged()); },
                                   {"up_proj.weight with the adapter", "NaN"});
  }
  SECTION("a pickle") {
    std::filesystem::rename(adapter.path("adapter_model.safetensors"), adapter.path("adapter_model.bin"));
    adapter.check_refused({"a pickle", "save_pretrained"});
  }
}

TEST_CASE("an adapter is refused with a model that is no folder") {
  const Adapter adapter("plain");
  test::check_throws<ArgumentError>([&] { load(test::fixture("names").model_path, adapter.options); },
                                    {"LoadOptions::lora", "a microGPT file"});
  test::check_throws<ArgumentError>([&] { load_from_memory("GGUF", adapter.options); },
                                    {"LoadOptions::lora", "a GGUF file"});
}
