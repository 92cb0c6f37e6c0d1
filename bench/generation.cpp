// Rows that time text generation through the Engine, as a user's program would call it.
#include <algorithm>
#include <cmath>
#include <random>

#include "common/drivers.hpp"
#include "common/models.hpp"
#include "common/timing.hpp"
#include "row.hpp"

namespace bench {
namespace {

using microgpt::detail::message;

struct Workload {
  const char* name;
  const char* driver;
  const char* kernel;
  std::uint64_t tokens;  // at least, in each timed run
  microgpt::Sampling sampling = {};
};

/// The launch-bound rows spread their million tokens over the runs, which would otherwise take minutes.
constexpr std::uint64_t million = 1'000'000;
constexpr Workload workloads[] = {
    {"micro.naive", "naive", "auto", million / timed_runs},
    {"micro.graph", "graph", "auto", million / timed_runs},
    {"micro.persistent_warp", "persistent", "warp", million},
    {"micro.persistent", "persistent", "folded", million},
    {"micro.persistent_top_k", "persistent", "folded", million, {0.5F, 5, 1, 0}},
    {"micro.persistent_top_p", "persistent", "folded", million, {0.5F, 0, 0.9F, 0}},
    {"micro.cpu", "cpu", "auto", million},
};

/// Throws unless the engine's samples are the CPU's. Returns the tokens in a sample, on average.
double check_against_cpu(microgpt::Engine& engine, microgpt::Options options) {
  options.samples = 2000;
  const std::size_t near_ties = 2;  // which rounding may settle differently
  const auto samples = engine.generate({}, options);
  const auto expected = microgpt::Engine{engine.model(), programs::driver_named("cpu")}.generate({}, options);
  std::size_t wrong = 0;
  std::size_t tokens = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    wrong += samples.at(i).tokens == expected[i].tokens ? 0 : 1;
    tokens += expected[i].drawn();
  }
  if (wrong > near_ties) {
    throw microgpt::Error(message(wrong, " of ", options.samples, " samples differ from the CPU's with seed ",
                                  options.sampling.seed));
  }
  return static_cast<double>(tokens) / static_cast<double>(options.samples);
}

Measurement measure(const Workload& workload) {
  microgpt::Engine engine{programs::bundled_model(),
                          programs::driver_named(workload.driver, workload.kernel)};
  microgpt::Options options;
  options.sampling = workload.sampling;
  options.sampling.seed = std::random_device{}();
  const double tokens_per_sample = check_against_cpu(engine, options);
  const double margin = 1.03;  // for the error of that average
  options.samples = std::llround(margin * static_cast<double>(workload.tokens) / tokens_per_sample);

  Measurement measurement;
  std::uint64_t fewest = UINT64_MAX;
  for (int run = 0; run < timed_runs; ++run) {
    options.first_sample += options.samples;
    const programs::Timing timing = programs::time_generate(engine, {}, options);
    measurement.samples.push_back(timing.rate());
    fewest = std::min(fewest, timing.tokens);
  }
  measurement.detail = message(describe(engine.info()), "; ", fewest, " tokens or more a run");
  return measurement;
}

}  // namespace

std::vector<Row> generation_rows() {
  std::vector<Row> rows;
  for (const Workload& workload : workloads) {
    rows.push_back(
        {workload.name, "tok/s", std::string(workload.driver) != "cpu", [&] { return measure(workload); }});
  }
  return rows;
}

}  // namespace bench
