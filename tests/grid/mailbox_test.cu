#include "microgpt_cuda/grid/mailbox.cuh"

#include "microgpt_cuda/block/threads.cuh"
#include "microgpt_cuda/core/elements.hpp"
#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/core/resources.cuh"
#include "support/checks.hpp"
#include "support/target.hpp"

using namespace microgpt;

namespace {

constexpr int per_block = 5;  // so that runs straddle blocks
constexpr int threads = 64;

struct Relay {
  int rounds;
  int slow_block = -1;
  int silent_block = -1;
  long long patience = 100'000'000'000;
  long long delay = 20'000;  // of the slow block
};

struct Tally {
  int wrong, seen, failed;
};

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 2, std::uint16_t, std::uint32_t>;

template <class T>
__device__ BitsOf<T> bits_of(T value) {
  return detail::bit_cast<BitsOf<T>>(value);
}

template <class T>
__device__ T value_of(int index, unsigned round) {
  const unsigned bits = (index + 1) * 2654435761U ^ round * 40503U;
  return detail::bit_cast<T>(static_cast<BitsOf<T>>(bits));
}

/// Counts the wrong values and padding among those of `round`, and returns how many values this thread got.
template <class T>
__device__ int collect_round(const grid::Mailbox<T>& mailbox, int size, unsigned round, grid::Watch& watch,
                             int& wrong) {
  int seen = 0;
  const auto look = [&](int index, const auto& run) {
    for (const T value : run.values) {
      const T expected = index < size ? value_of<T>(index, round) : T{};
      wrong += bits_of(value) == bits_of(expected) ? 0 : 1;
      seen += index++ < size ? 1 : 0;
    }
  };
  mailbox.template collect<2>(1, size, round, {block::thread(), threads}, watch, look);
  return seen;
}

/// In each round every block posts to one of two mailboxes in turn, and collects what all have posted. With a
/// release and an acquire, it also hands over an ordinary store.
template <class T>
__global__ void relay_kernel(grid::Mailbox<T> even, grid::Mailbox<T> odd, unsigned* plain, grid::Alarm* alarm,
                             Relay relay, Tally* tally) {
  const auto me = static_cast<int>(blockIdx.x);
  const auto blocks = static_cast<int>(gridDim.x);
  grid::Watch watch(alarm, relay.patience);
  int wrong = 0;
  int seen = 0;  // in the last round
  for (unsigned round = 1; round <= static_cast<unsigned>(relay.rounds); ++round) {
    const grid::Mailbox<T>& mailbox = round % 2 == 0 ? even : odd;
    const bool ordered = round % 8 < 2;
    if (me == relay.slow_block && round % 7 == 0) detail::spin(relay.delay);
    if (ordered && block::thread() == threads - 1) plain[round % 2 * blocks + me] = round;
    __syncthreads();
    if (ordered) __threadfence();
    const int index = me * per_block + block::thread();
    if (block::thread() < per_block && me != relay.silent_block)
      mailbox.post(index, value_of<T>(index, round), round);
    if (me == 0) mailbox.pad(blocks * per_block, block::thread(), round);
    seen = collect_round(mailbox, blocks * per_block, round, watch, wrong);
    if (ordered) __threadfence();
    __syncthreads();
    for (int other = block::thread(); ordered && other < blocks; other += threads)
      wrong += plain[round % 2 * blocks + other] == round ? 0 : 1;
  }
  atomicAdd(&tally->wrong, wrong);
  atomicAdd(&tally->seen, seen);
  atomicAdd(&tally->failed, watch.failed() ? 1 : 0);
}

template <class T>
Tally run_relay(int blocks, Relay relay) {
  const std::size_t bytes = grid::Mailbox<T>::bytes(blocks * per_block);
  const auto memory = upload(std::vector<char>(2 * bytes));
  const auto plain = upload(std::vector<unsigned>(2 * blocks));
  const auto alarm = upload(std::vector<grid::Alarm>(1));
  const auto tally = upload(std::vector<Tally>(1));
  launch(relay_kernel<T>, {blocks, threads, 0, nullptr, false, true}, grid::Mailbox<T>(memory.data()),
         grid::Mailbox<T>(memory.data() + bytes), plain.data(), alarm.data(), relay, tally.data());
  return download(tally)[0];
}

}  // namespace

TEMPLATE_TEST_CASE("every block gets every value of every round, whichever block is late", "", Half, int) {
  const int blocks = GENERATE(1, 7, find_gpu().multiprocessors);
  const bool late = GENERATE(false, true);
  CAPTURE(blocks, late);
  const int rounds = test::effort(20, 140'000);  // past the second wrap of a 16-bit round
  const Tally tally = run_relay<TestType>(blocks, {rounds, late ? blocks / 2 : -1});
  CHECK(tally.wrong == 0);
  CHECK(tally.seen == blocks * blocks * per_block);
  CHECK(tally.failed == 0);
}

TEST_CASE("a wait for a block that never posts gives up, and so do all later waits") {
  CHECK(run_relay<int>(3, {test::effort(20, 100'000), -1, 1, 200'000}).failed >= 3);
}

#if !MICROGPT_REAL_GPU  // which cannot be made to preempt a thread
TEST_CASE("a clock that jumps neither ends a wait early nor keeps one from ending") {
  simt::faults.clock_jump = GENERATE(1LL << 40, -(1LL << 40), 3'000'000'000, -1'000'000);
  const Tally late = run_relay<int>(3, {7, 1, -1, 10'000'000, 1'000'000});
  const Tally silent = run_relay<int>(3, {1, -1, 1, 200'000});
  simt::faults = {};
  CHECK((late.failed == 0 && late.wrong == 0));
  CHECK(silent.failed >= 3);
}
#endif

namespace {

__global__ void round_trip(grid::Mailbox<float, 22> mailbox, grid::Alarm* alarm, unsigned round,
                           float* values) {
  mailbox.post(block::thread(), values[block::thread()], round);
  __syncthreads();
  grid::Watch watch(alarm, 1'000'000);
  float got[2];
  mailbox.gather(got, {block::thread(), -1}, round, watch);
  values[block::thread()] = watch.failed() ? 0 : got[0] + got[1];
}

}  // namespace

TEST_CASE("a float in 22 bits keeps its range, 13 bits of its fraction, infinity and NaN") {
  const auto memory = upload(std::vector<char>(128));
  const auto alarm = upload(std::vector<grid::Alarm>(1));
  for (const unsigned round : {1U, 1023U}) {
    std::vector<float> sent{1 + 0x1p-13F, 1 + 0x1p-14F, -0x1.8p100F, HUGE_VALF, NAN};
    sent.resize(warp::size);
    const auto values = upload(sent);
    launch(round_trip, {1, warp::size}, grid::Mailbox<float, 22>(memory.data()), alarm.data(), round,
           values.data());
    const std::vector<float> got = download(values);
    CHECK(std::vector<float>(got.begin(), got.begin() + 4) ==
          std::vector<float>{1 + 0x1p-13F, 1, -0x1.8p100F, HUGE_VALF});
    CHECK(std::isnan(got[4]));
  }
}
