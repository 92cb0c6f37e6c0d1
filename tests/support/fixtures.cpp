#include "support/fixtures.hpp"

#include <fstream>
#include <nlohmann/json.hpp>

#include "common/models.hpp"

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

Fixture fixture(const std::string& name) {
  const std::string root = MICROGPT_SOURCE_DIR "/";
  const auto json = nlohmann::json::parse(std::ifstream(root + "tests/fixtures/" + name + ".json"));
  Fixture result;
  result.model_path = root + json.at("model").get<std::string>();
  result.model = programs::load_model(result.model_path);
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
