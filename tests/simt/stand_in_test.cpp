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
