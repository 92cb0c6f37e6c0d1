// microgpt_bench: runs the rows whose names contain one of some filters, and reports each one's median.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <fstream>

#include "common/drivers.hpp"
#include "common/models.hpp"
#include "microgpt_cuda/engine.hpp"
#include "microgpt_cuda/io/file.hpp"
#include "models/workloads.hpp"
#include "row.hpp"

namespace {

using bench::Json;
using microgpt::detail::quote;

/// Measures `row`, prints its line, and returns its entry for the file.
Json run(const bench::Row& row) {
  bench::Measurement measurement;
  try {
    measurement = row.measure();
  } catch (const std::exception& error) {
    throw microgpt::Error(row.name + ": " + error.what());
  }
  const double median = bench::median(measurement.samples);
  const double spread = bench::spread(measurement.samples);
  std::printf("%-26s %12.*f %-6s %5.1f%%  %s\n", row.name.c_str(), row.unit == "us" ? 2 : 0, median,
              row.unit.c_str(), 100 * spread, measurement.detail.c_str());
  std::fflush(stdout);
  Json entry = {{"name", row.name}, {"value", median},
                {"unit", row.unit}, {"samples", measurement.samples},
                {"spread", spread}, {"detail", measurement.detail}};
  entry.update(measurement.more);
  return entry;
}

Json run_all(const std::vector<bench::Row>& rows) {
  const auto no_gpu = programs::why_no_gpu();
  const std::string gpu =
      no_gpu ? "none"
             : microgpt::Engine{programs::bundled_model(), programs::driver_named("auto")}.info().gpu;
  std::printf("GPU: %s\n%-26s %12s %-6s %6s\n", gpu.c_str(), "row", "median", "unit", "spread");
  Json results = Json::array();
  std::string left_out;
  std::string skipped;
  for (const bench::Row& row : rows) {
    if (row.needs_gpu && no_gpu) {
      left_out += " " + row.name;
    } else if (row.lacks_model) {
      skipped += " " + row.name;
    } else {
      results.push_back(run(row));
    }
  }
  if (!skipped.empty()) std::printf("Skipped for want of --model:%s\n", skipped.c_str());
  if (no_gpu && !left_out.empty())
    std::printf("Left out for want of a GPU (%s):%s\n", no_gpu->c_str(), left_out.c_str());
  return {{"gpu", gpu}, {"rows", results}};
}

void write_file(const std::string& path, const std::string& text, std::ios::openmode mode) {
  std::ofstream file(path, mode);
  if (!(file << text << std::flush))
    throw microgpt::Error("cannot write " + quote(path) + ": " + microgpt::detail::system_reason());
}

int fail(const std::string& cause, int status) {
  std::fprintf(stderr, "microgpt_bench: %s\n", microgpt::detail::printable(cause).c_str());
  return status;
}

int finish_output() {
  return std::fflush(stdout) == 0 && std::ferror(stdout) == 0 ? 0 : fail("cannot write the output", 1);
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string> filters;
  bool exact = false;
  std::string folder;
  std::string path;
  bool only_operators = false;
  CLI::App app{"Checks the output of each row, and reports the median of its timed runs.", "microgpt_bench"};
  app.add_option("FILTER", filters, "Run only the rows whose names contain one of these");
  app.add_flag("--exact", exact, "Take each FILTER as a row's whole name");
  app.add_option("--model", folder, "SmolLM2-135M-Instruct, for the rows that need real weights")
      ->type_name("FOLDER");
  app.add_flag("--operators", only_operators, "Run only the operators' rows");
  app.add_option("--json", path, "Write the results to this file too")->type_name("FILE");
#ifdef MICROGPT_HAS_CUDA
  app.add_option_function<std::string>("--cold-start", bench::print_cold_start)
      ->group("");  // for its own use
#endif
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    app.exit(help);
    return finish_output();
  }
  if (app.get_option_no_throw("--cold-start") != nullptr && app.count("--cold-start") > 0)
    return finish_output();

  std::vector<bench::Row> rows;
  const auto matches = [&](const bench::Row& row, const std::string& filter) {
    return exact ? row.name == filter : row.name.find(filter) != std::string::npos;
  };
  const auto choose_from = [&](const std::vector<bench::Row>& group) {
    for (const bench::Row& row : group) {
      const auto names_it = [&](const std::string& filter) { return matches(row, filter); };
      if (filters.empty() || std::any_of(filters.begin(), filters.end(), names_it)) rows.push_back(row);
    }
  };
  if (!only_operators) {
    choose_from(bench::generation_rows());
    choose_from(bench::model_rows());
    choose_from(bench::drafted_rows(folder));
  }
  choose_from(bench::operator_rows());
  for (const std::string& filter : filters) {
    if (std::any_of(rows.begin(), rows.end(), [&](const bench::Row& row) { return matches(row, filter); }))
      continue;
    return fail((exact ? "no row's name is " : "no row's name contains ") + quote(filter) +
                    "; leave it out to run them all",
                2);
  }
  if (!path.empty()) write_file(path, "", std::ios::app);  // fails before the long part, and loses nothing

  const Json results = run_all(rows);
  if (!path.empty()) write_file(path, results.dump(2) + '\n', std::ios::trunc);
  return finish_output();
} catch (const CLI::ParseError& error) {
  return fail(std::string(error.what()) + "; see microgpt_bench --help", 2);
} catch (const std::exception& error) {
  return fail(error.what(), 1);
}
