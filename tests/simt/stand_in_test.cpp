// The stand-in is only worth having if it shows the faults that it claims to.
#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/core/resources.cuh"
#include "support/checks.hpp"

using namespace microgpt;

namespace {

__global__ void rotate(float* out, int distance, bool with_barrier) {
  auto* shared = shared_memory<float>();
  shared[threadIdx.x] = static_cast<float>(threadIdx.x);
  if (with_barrier) __syncthreads();
  out[threadIdx.x] = shared[(threadIdx.x + distance) % blockDim.x];
}

__global__ void desert_a_shuffle(int* out) {
  if (threadIdx.x != 5) *out = __shfl_sync(~0U, 1, 0);
}

constexpr long long patient = 4'000'000'000;
constexpr long long impatient = 200'000;

template <class... Parameters, class... Arguments>
cudaError_t launch_together(void (*kernel)(Parameters...), const Grid& grid, Arguments... arguments) {
  detail::allow_shared_memory(kernel, grid.shared_bytes);
  cudaLaunchAttribute attributes[2] = {{cudaLaunchAttributeProgrammaticStreamSerialization, {}},
                                       {cudaLaunchAttributeCooperative, {}}};
  attributes[1].val.cooperative = 1;
  const cudaLaunchConfig_t config{grid.blocks, grid.threads, grid.shared_bytes, grid.stream, attributes, 2};
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

/// Returns false if `limit` cycles pass before `counter` reaches `value`.
__device__ bool await(const unsigned long long* counter, unsigned long long value, long long limit) {
  const long long start = clock64();
  while (__atomic_load_n(counter, __ATOMIC_ACQUIRE) < value) {
    if (clock64() - start > limit) return false;
  }
  return true;
}

/// The blocks take turns, last to first, and each writes its index in `log`.
__global__ void take_turns(unsigned long long* turns, int* log, int laps, long long limit) {
  for (int lap = 1; lap <= laps; ++lap) {
    const unsigned turn = lap * gridDim.x - 1 - blockIdx.x;
    if (__syncthreads_and(await(turns, turn, limit) ? 1 : 0) == 0) return;
    if (threadIdx.x != 0) continue;
    const auto place = atomicAdd(turns, 1ULL);
    log[place] = static_cast<int>(blockIdx.x);
  }
}

/// Counts the words of shared memory that did not start as all ones, or that changed while others ran.
__global__ void keep_shared_memory(unsigned long long* arrived, int* wrong, unsigned words) {
  auto* shared = shared_memory<unsigned>();
  for (unsigned i = threadIdx.x; i < words; i += blockDim.x) {
    if (std::exchange(shared[i], blockIdx.x * words + i) != ~0U) atomicAdd(wrong, 1);
  }
  atomicAdd(arrived, 1ULL);
  await(arrived, 1ULL * gridDim.x * blockDim.x, patient);
  for (unsigned i = threadIdx.x; i < words; i += blockDim.x) {
    if (shared[i] != blockIdx.x * words + i) atomicAdd(wrong, 1);
  }
}

/// Block 0 lets `delay` cycles pass and then signals, if `signals`. The others say whether they saw that.
__global__ void signal_late(unsigned long long* flag, int* seen, long long delay, bool signals) {
  if (blockIdx.x != 0) {
    seen[blockIdx.x - 1] = __syncthreads_and(await(flag, 1, impatient) ? 1 : 0);
    return;
  }
  await(flag, 1, delay);
  if (signals) *flag = 1;
}

__global__ void desert_a_barrier(const unsigned long long* never) {
  if (blockIdx.x != 1) await(never, 1, patient);
  if (threadIdx.x != 5) __syncthreads();
}

__global__ void vote(int* out, unsigned dissenter) {
  *out = __syncthreads_and(threadIdx.x != dissenter ? 7 : 0);
}

template <class T>
Buffer<T> zeros(std::size_t count) {
  Buffer<T> buffer(count);
  check(cudaMemsetAsync(buffer.data(), 0, count * sizeof(T), nullptr), "clear a buffer");
  return buffer;
}

}  // namespace

TEST_CASE("a missing barrier gives a wrong value, between lanes and between warps") {
  const int distance = GENERATE(1, 32);
  std::vector<float> expected(64);
  for (int i = 0; i < 64; ++i) expected[i] = static_cast<float>((i + distance) % 64);
  const Buffer<float> out(64);
  launch(rotate, {1, 64, 64 * sizeof(float)}, out.data(), distance, true);
  CHECK(download(out) == expected);
  launch(rotate, {1, 64, 64 * sizeof(float)}, out.data(), distance, false);
  CHECK(download(out) != expected);
}

TEST_CASE("a shuffle that one lane never reaches fails the launch") {
  const Buffer<int> out(1);
  test::check_throws<DeviceError>([&] { launch(desert_a_shuffle, {}, out.data()); }, {"never reach"});
}

TEST_CASE("__syncthreads_and needs the vote of every thread") {
  const unsigned dissenter = GENERATE(0, 40, 64);
  const Buffer<int> out(1);
  launch(vote, {1, 64}, out.data(), dissenter);
  CHECK(download(out)[0] == (dissenter == 64 ? 1 : 0));
}

TEST_CASE("the blocks of a cooperative launch hand a turn back and forth") {
  const int blocks = GENERATE(1, 3, 7);
  const int laps = 4;
  std::vector<int> expected(laps * blocks);
  for (int i = 0; i < laps * blocks; ++i) expected[i] = blocks - 1 - i % blocks;
  const auto turns = zeros<unsigned long long>(1);
  const Buffer<int> log(expected.size());
  REQUIRE(launch_together(take_turns, {blocks, 512}, turns.data(), log.data(), laps, impatient) ==
          cudaSuccess);
  CHECK(download(log) == expected);
}

TEST_CASE("a block of an ordinary launch waits in vain for a later one") {
  const auto turns = zeros<unsigned long long>(1);
  const Buffer<int> log(2);
  launch(take_turns, {2, 32}, turns.data(), log.data(), 1, impatient);
  CHECK(download(turns)[0] == 1);
}

TEST_CASE("each block of a cooperative launch has its own shared memory") {
  const unsigned words = GENERATE(5, 227 * 256);
  const auto arrived = zeros<unsigned long long>(1);
  const auto wrong = zeros<int>(1);
  const Grid grid{7, 512, words * sizeof(unsigned)};
  REQUIRE(launch_together(keep_shared_memory, grid, arrived.data(), wrong.data(), words) == cudaSuccess);
  CHECK(download(arrived)[0] == 7 * 512);
  CHECK(download(wrong)[0] == 0);
}

TEST_CASE("a cooperative launch takes as many blocks as are resident, and no more") {
  int supported = 0;
  REQUIRE(cudaDeviceGetAttribute(&supported, cudaDevAttrCooperativeLaunch, 0) == cudaSuccess);
  CHECK(supported == 1);
  const int most = resident_blocks(vote, {}, find_gpu());
  const Buffer<int> out(1);
  CHECK(launch_together(vote, {most}, out.data(), 0U) == cudaSuccess);
  CHECK(launch_together(vote, {most + 1}, out.data(), 0U) == cudaErrorCooperativeLaunchTooLarge);
}

TEST_CASE("time passes while blocks spin, so a wait ends at its signal or at its limit") {
  const long long delay = GENERATE(impatient / 2, impatient * 2);
  const bool signals = GENERATE(true, false);
  const auto flag = zeros<unsigned long long>(1);
  const Buffer<int> seen(2);
  REQUIRE(launch_together(signal_late, {3, 64}, flag.data(), seen.data(), delay, signals) == cudaSuccess);
  CHECK(download(seen) == std::vector<int>(2, signals && delay < impatient ? 1 : 0));
}

TEST_CASE("a barrier that one thread never reaches fails a cooperative launch, while other blocks spin") {
  const auto never = zeros<unsigned long long>(1);
  CHECK(launch_together(desert_a_barrier, {3, 64}, never.data()) == cudaErrorLaunchTimeout);
  const Buffer<int> out(1);
  CHECK(launch_together(vote, {3, 64}, out.data(), 0U) == cudaSuccess);
}
