// What tests/fixtures/make_fixtures.py wrote.
#pragma once

#include <string>
#include <vector>

#include "microgpt_cuda/engine.hpp"

namespace test {

struct Tensor {
  std::string name;
  std::vector<std::vector<double>> rows;  // one for each position

  std::vector<double> flat() const;
};

struct Generation {
  std::vector<int> prompt;
  microgpt::Options options;
  std::vector<std::vector<int>> samples;
};

struct Fixture {
  std::string model_path;
  microgpt::Model model;
  std::vector<int> tokens;      // a whole context
  std::vector<Tensor> tensors;  // for those tokens, in the order that they are made; the logits are last
  std::vector<Generation> generations;

  /// The first tensor of that name.
  const Tensor& tensor(const std::string& name) const;
};

Fixture fixture(const std::string& name);

std::vector<std::string> fixture_names();

/// A shape whose weights are `programs::random_model`'s for seed 1.
struct GridCase {
  microgpt::Config config;
  std::vector<int> tokens;
  std::vector<double> last_logits;
};

std::vector<GridCase> grid_cases();

/// Replaces `tensor` by what `change` makes of its matrix.
template <class Change>
void edit(microgpt::Tensor& tensor, Change change) {
  microgpt::Matrix matrix = tensor.matrix();
  change(matrix);
  tensor = std::move(matrix);
}

/// The new tokens of each sample.
std::vector<std::vector<int>> tokens_of(const std::vector<microgpt::Sample>& samples);

}  // namespace test
