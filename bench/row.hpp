#pragma once

#include <functional>
#include <string>
#include <vector>

namespace bench {

inline constexpr int timed_runs = 5;

struct Measurement {
  std::vector<double> samples;  ///< one value for each timed run
  std::string detail;           ///< what ran, and how much
};

/// One line of the table.
struct Row {
  std::string name;
  std::string unit;
  bool needs_gpu;
  /// Checks the row's output against the CPU, which warms it up too, and then times it. Throws if it is
  /// wrong.
  std::function<Measurement()> measure;
};

std::vector<Row> generation_rows();

}  // namespace bench
