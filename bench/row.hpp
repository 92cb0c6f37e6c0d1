#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "microgpt_cuda/engine.hpp"
#include "statistics.hpp"

namespace bench {

using Json = nlohmann::ordered_json;

struct Measurement {
  std::vector<double> samples;  ///< one value for each timed run
  std::string detail;           ///< what ran, and how much
  Json more = Json::object();   ///< further fields of its entry in the file
};

/// One line of the table.
struct Row {
  std::string name;
  std::string unit;
  bool needs_gpu;
  /// Checks the row's output, which warms it up too, and then times it. Throws if it is wrong.
  std::function<Measurement()> measure;
  bool lacks_model = false;  ///< whether it needs real weights, and none were given
};

std::vector<Row> generation_rows();
std::vector<Row> model_rows();
std::vector<Row> drafted_rows(const std::string& folder);  ///< of SmolLM2-135M-Instruct, or empty
std::vector<Row> operator_rows();

/// In a build with CUDA.
Measurement measure_many_streams();

/// Throws unless `samples` are what the CPU makes for `options`. Returns the tokens in one, on average.
double check_against_cpu(const microgpt::Model& model, const microgpt::Options& options,
                         const std::vector<microgpt::Sample>& samples);

}  // namespace bench
