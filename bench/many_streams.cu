// The row that fills the GPU with streams, and leaves their tokens in its memory.
#include <algorithm>
#include <numeric>
#include <random>

#include "common/drivers.hpp"
#include "common/models.hpp"
#include "common/timing.hpp"
#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/core/resources.cuh"
#include "row.hpp"

namespace bench {
namespace {

using namespace microgpt;

constexpr int samples = 100'000'000;
constexpr int samples_at_once = samples / 4;  // 1.6 GB of rows, which any GPU has room for

/// Adds each thread's share of the tokens in `rows` to its count, and poisons them for the next run.
/// A row that nothing was written to counts for none.
__global__ void count_and_poison(int* rows, int row_length, int end_token, std::uint64_t* counts) {
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  for (std::size_t sample = thread; sample < samples_at_once; sample += std::size_t{gridDim.x} * blockDim.x) {
    int* row = rows + sample * row_length;
    bool open = true;
    for (int i = 0; i < row_length; ++i) {
      counts[thread] += open && row[i] >= 0 ? 1 : 0;
      open = open && row[i] != end_token;
      row[i] = no_token;
    }
  }
}

/// Checks the last few thousand rows, which the GPU made at full load.
void check_rows(const Engine& engine, Options options, const Buffer<int>& rows) {
  constexpr int checked = 3000;
  const int length = engine.row_length(options);
  std::vector<int> tail(static_cast<std::size_t>(checked) * length);
  copy(tail.data(), rows.data() + rows.size() - tail.size(), tail.size(), nullptr);
  synchronize(nullptr);
  std::vector<Sample> made;
  for (auto row = tail.begin(); row != tail.end(); row += length) {
    made.emplace_back().tokens.assign(row, std::find(row, row + length, engine.model().config.end_token));
  }
  options.first_sample += options.samples - checked;
  options.samples = checked;
  check_against_cpu(engine.model(), options, made);
}

}  // namespace

Measurement measure_many_streams() {
  Engine engine{programs::bundled_model(), programs::driver_named("persistent")};
  Options options;
  options.draft = 0;
  options.samples = samples_at_once;
  options.sampling.seed = std::random_device{}();
  const int length = engine.row_length(options);
  const Buffer<int> rows(static_cast<std::size_t>(samples_at_once) * length);
  const auto count_tokens = [&] {
    constexpr Grid grid{1024, 256};
    const auto counts = upload(std::vector<std::uint64_t>(grid.blocks * grid.threads));
    launch(count_and_poison, grid, rows.data(), length, engine.model().config.end_token, counts.data());
    const std::vector<std::uint64_t> shares = download(counts);
    return std::accumulate(shares.begin(), shares.end(), std::uint64_t{0});
  };
  count_tokens();

  Measurement measurement;
  for (int run = -1; run < timed_runs; ++run) {  // the first warms up
    programs::Timing timing;
    for (int done = 0; done < samples; done += samples_at_once) {
      const programs::Stopwatch stopwatch;
      engine.generate_into({}, options, rows.data());
      timing.seconds += stopwatch.seconds();
      check_rows(engine, options, rows);
      timing.tokens += count_tokens();
      options.first_sample += samples_at_once;
    }
    if (run >= 0) measurement.samples.push_back(timing.rate());
  }
  measurement.detail = detail::message(describe(engine.info()), "; ", samples, " samples a run");
  return measurement;
}

}  // namespace bench
