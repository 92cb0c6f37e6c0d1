#include "microgpt_cuda/block/ring.cuh"

#include <numeric>

#include "microgpt_cuda/core/resources.cuh"
#include "support/checks.hpp"
#include "support/target.hpp"

using namespace microgpt;
using detail::Copies;
using detail::Ring;

namespace {

constexpr int taking_warps = 4;
constexpr int takers = taking_warps * warp::size;
constexpr int unit_bytes = takers * sizeof(int);
constexpr int ring_offset = 512;  // after its control

/// From one to three words for each taker, in an order that makes the ring wrap in many places.
MICROGPT_HOST_DEVICE int units_in(int chunk) { return 1 + chunk * chunk / 3 % 3; }

__global__ void pass_through(const int* in, int* out, int chunks, Ring ring, Copies copies) {
  Ring::Control& control = *shared_memory<Ring::Control>();
  const Share fillers{warp::index() - taking_warps, block::warps() - taking_warps};
  control.initialize(fillers.count, taking_warps);
  __syncthreads();
  detail::RingFiller filler(ring, control, copies, fillers);
  filler.pace = 30;
  unsigned taken = 0;
  detail::RingTaker taker(ring, control, taken);
  for (int chunk = 0, done = 0; chunk < chunks; done += units_in(chunk++) * takers) {
    const int bytes = units_in(chunk) * unit_bytes;
    if (fillers.index >= 0) {
      filler.open(bytes);
      // As one band, or as two sets of bands that alternate.
      const auto* from = reinterpret_cast<const char*>(in + done);
      constexpr int half = unit_bytes / 2;
      if (chunk % 2 == 0) filler.copy({from, bytes, 0, bytes, bytes, 1});
      for (int set = 0; set < chunk % 2 * 2; ++set)
        filler.copy({from + set * half, unit_bytes, set * half, unit_bytes, half, units_in(chunk)});
      filler.close();
      continue;
    }
    const int* words = shared_memory<int>() + taker.take() / sizeof(int);
    for (int i = block::thread(); i < units_in(chunk) * takers; i += takers) out[done + i] = words[i];
    taker.release();
  }
}

}  // namespace

TEST_CASE("a ring's room is filled again only after every warp has read it") {
  const int units = GENERATE(3, 7, 60);  // the largest runs out of barriers before it runs out of room
  const Copies copies = GENERATE(Copies::plain, Copies::async, Copies::bulk);
  const int chunks = test::effort(40, 20'000);
  int size = 0;
  for (int chunk = 0; chunk < chunks; ++chunk) size += units_in(chunk) * takers;
  std::vector<int> words(size);
  std::iota(words.begin(), words.end(), 1);
  const auto in = upload(words);
  const Buffer<int> out(words.size());
  const Ring ring{ring_offset, units * unit_bytes};
  const int fillers = copies == Copies::bulk ? 1 : 3;
  launch(pass_through, {1, takers + fillers * warp::size, static_cast<std::size_t>(ring.offset + ring.bytes)},
         in.data(), out.data(), chunks, ring, copies);
  const bool same = download(out) == words;
  CHECK(same);
}
