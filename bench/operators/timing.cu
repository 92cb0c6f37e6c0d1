#include <algorithm>
#include <cstdint>

#include "../statistics.hpp"
#include "checks.hpp"
#include "microgpt_cuda/core/pack.cuh"
#include "microgpt_cuda/warp/reduce.cuh"
#include "sets.cuh"
#include "timing.hpp"

namespace bench {
namespace {

constexpr int packs_per_thread = 4;
constexpr int words_per_warp = warp::size * packs_per_thread * pack_size<int>;

MICROGPT_HOST_DEVICE int word_at(std::size_t index) {
  return static_cast<int>(static_cast<std::uint32_t>(index) * 2654435761U >> 12);  // a warp's sum fits an int
}

__global__ void write_words(int* words) { words[grid_thread()] = word_at(grid_thread()); }

__global__ void sum_words(int* sums, const Pack<int>* packs) {
  const std::size_t own_warp = grid_thread() / warp::size;
  int total = 0;
#pragma unroll
  for (int i = 0; i < packs_per_thread; ++i) {
    const Pack<int> pack = packs[(own_warp * packs_per_thread + i) * warp::size + warp::lane()];
#pragma unroll
    for (int j = 0; j < pack_size<int>; ++j) total += pack.get(j);
  }
  total = warp::sum(total);
  if (warp::lane() == 0) sums[own_warp] = total;
}

/// Memory that is there only to be read.
class Ballast {
 public:
  explicit Ballast(std::size_t megabytes)
      : words_((megabytes << 20) / sizeof(int)), sums_(words_.size() / words_per_warp) {
    launch(write_words, thread_for_each(words_.size()), words_.data());
  }

  std::size_t bytes() const { return words_.size() * sizeof(int); }

  void read(cudaStream_t stream) const {
    launch(sum_words, thread_for_each(sums_.size() * warp::size, stream), sums_.data(),
           reinterpret_cast<const Pack<int>*>(words_.data()));
  }

  void poison() const {
    check(cudaMemsetAsync(sums_.data(), 0xff, sums_.size() * sizeof(int), nullptr), "poison an output");
  }

  void check_sums() const {
    const std::vector<int> sums = download(sums_);
    for (const std::size_t index : spread_over(static_cast<int>(sums.size()), 1000)) {
      int wanted = 0;
      for (int i = 0; i < words_per_warp; ++i) wanted += word_at(index * words_per_warp + i);
      expect(sums[index] == wanted, "sum ", index, " is ", sums[index], ", where the CPU has ", wanted);
    }
  }

 private:
  Buffer<int> words_;
  Buffer<int> sums_;
};

Event make_timing_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "create an event");
  return Event(event);
}

/// The microseconds of what `enqueue` puts on the default stream. A long read goes before it, which empties
/// the cache and keeps the GPU busy while the host enqueues.
double time_cold(const std::function<void()>& enqueue) {
  static const Ballast ballast(256);
  const Event start = make_timing_event();
  const Event end = make_timing_event();
  ballast.read(nullptr);
  check(cudaEventRecord(start.get(), nullptr), "record an event");
  enqueue();
  check(cudaEventRecord(end.get(), nullptr), "record an event");
  synchronize(nullptr);
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), "time the GPU's work");
  return 1e3 * milliseconds;
}

/// How many calls make a graph.
int count_calls(int sets, const Call& call, Length length) {
  constexpr double shortest = 2'000;  // microseconds, of which a graph's own start takes a few
  constexpr double longest = 6'000;
  call(0, nullptr);  // loads its kernels
  const double one = std::max(1.0, time_cold([&] { call(0, nullptr); }));
  const int rotation = length == Length::all_sets ? sets : std::min(sets, static_cast<int>(longest / one));
  return std::max({checked_set + 1, rotation, static_cast<int>(shortest / one)});
}

}  // namespace

std::vector<double> time_calls(const Trial& trial, const Call& call, Length length) {
  const int calls = count_calls(trial.sets, call, length);
  const Graph graph = capture([&](cudaStream_t stream) {
    for (int i = 0; i < calls; ++i) call(i % trial.sets, stream);
  });
  const auto replay = [&] { check(cudaGraphLaunch(graph.get(), nullptr), "launch a graph"); };
  trial.poison();
  replay();
  trial.check();
  std::vector<double> microseconds(timed_runs);
  for (double& each : microseconds) each = time_cold(replay) / calls;
  return microseconds;
}

const std::vector<double>& memory_read() {
  static const std::vector<double> measured = [] {
    const Ballast ballast(2048);
    const Trial trial{1, [&] { ballast.poison(); }, [&] { ballast.check_sums(); }};
    std::vector<double> rates =
        time_calls(trial, [&](int, cudaStream_t stream) { ballast.read(stream); }, Length::all_sets);
    for (double& each : rates) each = static_cast<double>(ballast.bytes()) / each / 1e3;
    return rates;
  }();
  return measured;
}

}  // namespace bench
