// What tests/fixtures/make_fixtures.py and make_folders.py wrote.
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

/// How far logits lie from the expected ones.
struct LogitError {
  double rms = 0;
  double max = 0;
};

struct Fixture {
  std::string model_path;
  microgpt::Model model;
  std::vector<int> tokens;      // a whole context
  std::vector<Tensor> tensors;  // for those tokens, in the order that they are made; the logits are last
  std::vector<Generation> generations;

  // For a folder alone.
  Generation penalized;              // greedy under a repetition penalty
  LogitError f16_error, bf16_error;  // of transformers' own run in that type
  std::string prompt_text;           // empty where there is no tokenizer
  std::vector<int> prompt_ids;       // of that text, with its special tokens
  std::string text;                  // that prompt and 16 greedy tokens

  /// The first tensor of that name.
  const Tensor& tensor(const std::string& name) const;

  /// The RMS error of a whole context's `logits`, over that of transformers in the model's 16-bit type.
  double error_over_transformers(const std::vector<float>& logits) const;
};

Fixture fixture(const std::string& name);

std::vector<std::string> fixture_names();

/// A tiny model that transformers saved, loaded to run in `type`, and what transformers computes in
/// float64. The logits have a row for every token, and the other tensors for the first six.
Fixture folder_fixture(const std::string& name, microgpt::ElementType type = microgpt::ElementType::f32);

std::vector<std::string> folder_fixture_names();

std::string folder_path(const std::string& name);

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
