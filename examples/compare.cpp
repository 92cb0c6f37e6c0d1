// The naive driver beside the persistent one: the same model and seed give the same names, and what differs
// is the number of launches.
#include <cstdio>
#include <exception>
#include <string>

#include "common/drivers.hpp"
#include "common/models.hpp"
#include "common/timing.hpp"

namespace {

struct Row {
  const char* driver;
  const char* kernel;
  const char* launches;
  int samples;  // to time: a few tenths of a second
};

constexpr Row rows[] = {
    {"naive", "auto", "11 a token", 1'000},
    {"graph", "auto", "1 graph for 16 tokens", 3'000},
    {"persistent", "warp", "1 for thousands", 40'000},
    {"persistent", "folded", "1 for thousands", 150'000},
    {"cpu", "auto", "none", 20'000},
};

std::string names(microgpt::Engine& engine, int count) {
  microgpt::Options options;
  options.samples = count;
  std::string line;
  for (const auto& sample : engine.generate({}, options)) line += (line.empty() ? "" : " ") + sample.text;
  return line;
}

}  // namespace

int main() try {
  const microgpt::Model model = programs::bundled_model();
  microgpt::Engine best{model, programs::driver_named("auto")};
  std::printf("Names from the %s:\n\n  %s\n\n", describe(best.info()).c_str(), names(best, 12).c_str());

  std::printf("%-11s %-7s %-21s %10s %9s  %s\n", "driver", "kernel", "launches", "tok/s", "vs naive",
              "first names");
  double naive_rate = 0;
  for (const Row& row : rows) {
    const std::string driver = row.driver;
    std::printf("%-11s %-7s %-21s ", row.driver, driver == "persistent" ? row.kernel : "", row.launches);
    if (driver != "cpu" && programs::why_no_gpu()) {
      std::printf("needs a GPU\n");
      continue;
    }
    microgpt::Engine engine{model, programs::driver_named(driver, row.kernel)};
    const std::string first_names = names(engine, 3);  // which warms it up too
    microgpt::Options options;
    options.samples = row.samples;
    options.streams = 1;
    options.draft = 0;
    const double rate = programs::time_generate(engine, {}, options).rate();
    if (driver == "naive") naive_rate = rate;
    std::printf("%10.0f ", rate);
    naive_rate > 0 ? std::printf("%8.1fx", rate / naive_rate) : std::printf("%9s", "");
    std::printf("  %s\n", first_names.c_str());
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "microgpt_compare: %s\n", error.what());
  return 1;
}
