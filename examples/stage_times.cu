// Where a token's time goes in the grid kernel:  microgpt_stage_times [FOLDER]
// With no folder it runs random weights in GPT-2's shape.
#include <cstdio>

#include "common/random_large_model.hpp"
#include "microgpt_cuda/drivers/grid.cuh"
#include "microgpt_cuda/engine.hpp"
#include "microgpt_cuda/io/load.hpp"

int main(int argc, char** argv) try {
  microgpt::StageTimes times;
  microgpt::Engine engine{argc > 1 ? microgpt::load(argv[1])
                                   : programs::random_large_model(programs::gpt2_config(12, 768, 12), 0),
                          microgpt::timed_grid_driver(times)};
  const std::vector<int> prompt(std::min(64, engine.model().config.context / 2 + 1), 0);
  microgpt::Options options{4, 0, 128, {0}};
  options.streams = 1;
  options.draft = 0;
  engine.generate(prompt, options);
  if (times.steps == 0) throw microgpt::Error("every sample ended at its first token, so nothing was timed");

  double total = 0;
  for (const auto& stage : times.stages) total += static_cast<double>(stage.cycles);
  std::printf("%s\n%-24s %14s %6s\n", describe(engine.info()).c_str(), "stage", "cycles a token", "share");
  for (const auto& stage : times.stages) {
    const auto cycles = static_cast<double>(stage.cycles);
    std::printf("%-24s %14.0f %5.1f%%\n", stage.name, cycles / static_cast<double>(times.steps),
                100 * cycles / total);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "microgpt_stage_times: %s\n", error.what());
  return 1;
}
