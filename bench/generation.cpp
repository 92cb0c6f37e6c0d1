// Rows that time one stream through the Engine, as a user's program would call it.
#include <algorithm>
#include <cmath>
#include <random>

#include "common/drivers.hpp"
#include "common/models.hpp"
#include "common/random_model.hpp"
#include "common/timing.hpp"
#include "row.hpp"

namespace bench {
namespace {

using microgpt::detail::message;

microgpt::Model names() { return programs::bundled_model(); }

template <int Layers, int Width, int Heads, int Context, int Vocabulary>
microgpt::Model random() {
  return programs::random_model(
      {Layers, Width, Heads, 4 * Width, Context, Vocabulary, Vocabulary - 1, Vocabulary - 1},
      std::random_device{}());
}

/// One stream.
struct Workload {
  const char* name;
  microgpt::Model (*model)();
  const char* driver;
  const char* kernel;
  std::uint64_t tokens;  // at least, in each timed run
  microgpt::Sampling sampling = {};
};

/// The slow rows spread their million tokens over the runs, which would otherwise take minutes.
constexpr std::uint64_t million = 1'000'000;
constexpr Workload workloads[] = {
    {"micro.naive", names, "naive", "auto", million / timed_runs},
    {"micro.graph", names, "graph", "auto", million / timed_runs},
    {"micro.persistent_block", names, "persistent", "block", million / timed_runs},
    {"micro.persistent_warp", names, "persistent", "warp", million},
    {"micro.persistent", names, "persistent", "folded", million},
    {"micro.persistent_top_k", names, "persistent", "folded", million, {0.5F, 5, 1, 0}},
    {"micro.persistent_top_p", names, "persistent", "folded", million, {0.5F, 0, 0.9F, 0}},
    {"micro.cpu", names, "cpu", "auto", million / timed_runs},
    {"char.3x16", random<3, 16, 4, 16, 27>, "persistent", "auto", million / timed_runs},
    {"char.3x16_2heads", random<3, 16, 2, 16, 27>, "persistent", "auto", million / timed_runs},
    {"char.4x64", random<4, 64, 4, 64, 65>, "persistent", "auto", million / timed_runs},
};

Measurement measure(const Workload& workload) {
  microgpt::Engine engine{workload.model(), programs::driver_named(workload.driver, workload.kernel)};
  microgpt::Options options;
  options.streams = 1;
  options.draft = 0;
  options.sampling = workload.sampling;
  options.sampling.seed = std::random_device{}();
  options.samples = 30'000 / engine.model().config.context;
  const double tokens_per_sample = check_against_cpu(engine.model(), options, engine.generate({}, options));
  const double margin = 1.05;  // for the error of that average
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

double check_against_cpu(const microgpt::Model& model, const microgpt::Options& options,
                         const std::vector<microgpt::Sample>& samples) {
  const std::size_t near_ties = 2;  // which rounding may settle differently
  const auto expected = microgpt::Engine{model, programs::driver_named("cpu")}.generate({}, options);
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

std::vector<Row> generation_rows() {
  std::vector<Row> rows;
  for (const Workload& workload : workloads) {
    rows.push_back(
        {workload.name, "tok/s", std::string(workload.driver) != "cpu", [&] { return measure(workload); }});
  }
#ifdef MICROGPT_HAS_CUDA
  rows.push_back({"micro.many", "tok/s", true, measure_many_streams});
#else
  rows.push_back({"micro.many", "tok/s", true, nullptr});
#endif
  return rows;
}

}  // namespace bench
