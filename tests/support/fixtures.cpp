#include "support/fixtures.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "microgpt_cuda/io/load.hpp"
#include "microgpt_cuda/io/safetensors.hpp"
#include "support/files.hpp"

namespace test {

std::vector<double> Tensor::flat() const {
  std::vector<double> values;
  for (const auto& row : rows) values.insert(values.end(), row.begin(), row.end());
  return values;
}

const Tensor& Fixture::tensor(const std::string& name) const {
  return tensors.at(
      std::find_if(tensors.begin(), tensors.end(), [&](const Tensor& t) { return t.name == name; }) -
      tensors.begin());
}

double Fixture::error_over_transformers(const std::vector<float>& logits) const {
  const std::vector<double> expected = tensor("logits").flat();
  if (logits.size() != expected.size()) return NAN;
  double squares = 0;
  for (std::size_t i = 0; i < logits.size(); ++i) squares += std::pow(logits[i] - expected[i], 2);
  return std::sqrt(squares / static_cast<double>(logits.size())) /
         (model.config.type == microgpt::ElementType::f16 ? f16_error : bf16_error).rms;
}

Fixture fixture(const std::string& name) {
  const std::string root = MICROGPT_SOURCE_DIR "/";
  const auto json = nlohmann::json::parse(std::ifstream(root + "tests/fixtures/" + name + ".json"));
  Fixture result;
  result.model_path = root + json.at("model").get<std::string>();
  result.model = microgpt::load(result.model_path);
  json.at("tokens").get_to(result.tokens);
  for (const auto& entry : json.at("tensors")) {
    Tensor& tensor = result.tensors.emplace_back();
    entry.at("name").get_to(tensor.name);
    entry.at("rows").get_to(tensor.rows);
  }
  for (const auto& entry : json.at("generations")) {
    auto& [prompt, options, samples] = result.generations.emplace_back();
    entry.at("prompt").get_to(prompt);
    entry.at("samples").get_to(samples);
    entry.at("first_sample").get_to(options.first_sample);
    options.samples = samples.size();
    options.sampling = {entry.at("temperature"), entry.at("top_k"), entry.at("top_p"), entry.at("seed")};
  }
  return result;
}

std::string folder_path(const std::string& name) {
  return MICROGPT_SOURCE_DIR "/tests/fixtures/folders/" + name;
}

Fixture folder_fixture(const std::string& name, microgpt::ElementType type) {
  Fixture result;
  result.model_path = folder_path(name);
  microgpt::LoadOptions options;
  options.type = type;
  result.model = microgpt::load(result.model_path, options);

  const std::string bytes = contents(result.model_path + "/expected.safetensors");
  for (const auto& [key, stored] : microgpt::detail::parse_safetensors(bytes).tensors) {
    const microgpt::Matrix matrix = microgpt::detail::to_matrix(key, stored);
    Tensor& tensor = result.tensors.emplace_back();
    tensor.name = key.substr(key.find(' ') + 1);  // after the number that orders them
    for (int row = 0; row < matrix.rows; ++row)
      tensor.rows.emplace_back(matrix.row(row), matrix.row(row + 1));
  }

  const auto json = nlohmann::json::parse(std::ifstream(result.model_path + "/expected.json"));
  const auto greedy = [](const nlohmann::json& entry) {
    Generation generation;
    entry.at("prompt").get_to(generation.prompt);
    entry.at("tokens").get_to(generation.samples.emplace_back());
    entry.at("repetition_penalty").get_to(generation.options.repetition_penalty);
    generation.options.max_tokens = 16;
    generation.options.sampling.temperature = 0;
    return generation;
  };
  json.at("tokens").get_to(result.tokens);
  for (const auto& entry : json.at("generations")) result.generations.push_back(greedy(entry));
  result.penalized = greedy(json.at("penalized"));
  result.f16_error = {json.at("f16_error").at("rms"), json.at("f16_error").at("max")};
  result.bf16_error = {json.at("bf16_error").at("rms"), json.at("bf16_error").at("max")};
  if (json.contains("text")) {
    json.at("text").at("prompt_text").get_to(result.prompt_text);
    json.at("text").at("prompt").get_to(result.prompt_ids);
    json.at("text").at("text").get_to(result.text);
  }
  return result;
}

std::vector<std::string> folder_fixture_names() {
  std::vector<std::string> names;
  for (const auto& folder : std::filesystem::directory_iterator(folder_path("")))
    names.push_back(folder.path().filename());
  std::sort(names.begin(), names.end());
  return names;
}

std::vector<GridCase> grid_cases() {
  std::vector<GridCase> cases;
  for (const auto& entry :
       nlohmann::json::parse(std::ifstream(MICROGPT_SOURCE_DIR "/tests/fixtures/grid.json"))) {
    const auto& said = entry.at("config");
    const auto activation =
        said.at("activation") == "relu2" ? microgpt::Activation::relu2 : microgpt::Activation::relu;
    cases.push_back({{said.at("layers"), said.at("width"), said.at("heads"), said.at("mlp_width"),
                      said.at("context"), said.at("vocabulary"), said.at("start_token"), said.at("end_token"),
                      activation, said.at("embedding_norm"), said.at("tied_head")},
                     entry.at("tokens"),
                     entry.at("last_logits")});
  }
  return cases;
}

std::vector<std::string> fixture_names() { return {"names", "squared", "sharp", "ragged", "odd"}; }

std::vector<std::vector<int>> tokens_of(const std::vector<microgpt::Sample>& samples) {
  std::vector<std::vector<int>> tokens;
  tokens.reserve(samples.size());
  for (const auto& sample : samples) tokens.push_back(sample.tokens);
  return tokens;
}

}  // namespace test
