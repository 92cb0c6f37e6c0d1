#include "support/guarded.cuh"

using namespace microgpt;

namespace {
__global__ void add_through_shared(float* value, int slot) {
  shared_memory<float>()[slot] = *value + 1;
  *value = shared_memory<float>()[slot];
}
}  // namespace

TEST_CASE("a buffer hands over its memory when it is moved, and grows on request") {
  Buffer<int> first = upload(std::vector<int>{1, 2, 3});
  Buffer<int> second = std::move(first);
  CHECK(download(second) == std::vector<int>{1, 2, 3});
  second.make_room(2);
  CHECK(download(second) == std::vector<int>{1, 2, 3});
  second.make_room(100);
  CHECK(second.size() == 100);
}

TEST_CASE("running out of GPU memory throws, and the GPU stays usable") {
  test::check_throws<DeviceError>([] { return Buffer<char>(std::size_t{1} << 46); },
                                  {"allocate", "out of memory", "; free some"});
  test::check_throws<DeviceError>([] { return Buffer<float>((std::size_t{1} << 62) + 1); },
                                  {"out of memory"});
  CHECK(download(upload(std::vector<int>{7})) == std::vector<int>{7});
}

TEST_CASE("a launch may take all the shared memory that the GPU has, and no more") {
  const test::Guarded value(std::vector<float>{1});
  const std::size_t most = find_gpu().shared_memory;
  launch(add_through_shared, {1, 1, most}, value.data(), static_cast<int>(most / sizeof(float)) - 1);
  CHECK(value.read()[0] == 2);
  test::check_throws<DeviceError>([&] { launch(add_through_shared, {1, 1, most + 16}, value.data(), 0); },
                                  {"launch a kernel"});
}

TEST_CASE("captured work runs only when its graph is launched") {
  const test::Guarded value(std::vector<float>{0});
  const Graph graph = capture([&](cudaStream_t stream) {
    launch(add_through_shared, {1, 1, sizeof(float), stream}, value.data(), 0);
  });
  CHECK(value.read()[0] == 0);
  for (int i = 0; i < 3; ++i) check(cudaGraphLaunch(graph.get(), nullptr), "launch a graph");
  CHECK(value.read()[0] == 3);
}
