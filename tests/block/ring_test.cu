#include "microgpt_cuda/block/ring.cuh"

#include <numeric>

#include "microgpt_cuda/core/resources.cuh"
#include "support/checks.hpp"
#include "support/target.hpp"

using namespace microgpt;
using detail::Ring;

namespace {

constexpr int threads = 256;
constexpr int slot_bytes = threads * sizeof(int);
constexpr int first_slot = 128;  // after the barriers

/// Copies `chunks` of a word for each thread from `in` to `out`, through a ring with all its other slots
/// under way.
__global__ void pass_through(const int* in, int* out, int chunks, int slots) {
  const Ring::Place place{first_slot, slots, slot_bytes};
  Ring ring(place, *shared_memory<Ring::Barriers>());
  const auto fill = [&](int chunk) {
    if (chunk >= chunks || !Ring::fills(threads - 1)) return;
    Ring::reclaim();
    ring.fill(slot_bytes,
              [&](auto copy) { copy(0, reinterpret_cast<const char*>(in + chunk * threads), slot_bytes); });
  };
  __syncthreads();
  for (int chunk = 0; chunk < slots - 1; ++chunk) fill(chunk);
  for (int chunk = 0; chunk < chunks; ++chunk) {
    __syncthreads();
    fill(chunk + slots - 1);
    out[chunk * threads + block::thread()] =
        shared_memory<int>()[ring.take() / sizeof(int) + block::thread()];
  }
}

}  // namespace

TEST_CASE("a ring's slot is refilled only after every thread has read it") {
  const int slots = GENERATE(2, 3, Ring::max_slots);
  const int chunks = test::effort(20, 20'000);
  std::vector<int> words(chunks * threads);
  std::iota(words.begin(), words.end(), 1);
  const auto in = upload(words);
  const Buffer<int> out(words.size());
  launch(pass_through, {1, threads, static_cast<std::size_t>(first_slot + slots * slot_bytes)}, in.data(),
         out.data(), chunks, slots);
  const bool same = download(out) == words;
  CHECK(same);
}
