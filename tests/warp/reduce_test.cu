#include "microgpt_cuda/warp/reduce.cuh"

#include <numeric>

#include "support/guarded.cuh"

using namespace microgpt;

namespace {

constexpr int threads = 64;  // two warps, each with values of its own

template <int Lanes>
__global__ void reduce_kernel(float* out, const float* values) {
  const float value = values[threadIdx.x];
  const auto whole = static_cast<int>(1000 * value);
  float* mine = out + std::size_t{5} * threadIdx.x;
  mine[0] = warp::sum<Lanes>(value);
  mine[1] = warp::max<Lanes>(value);
  mine[2] = static_cast<float>(warp::sum<Lanes>(whole));
  mine[3] = static_cast<float>(warp::max<Lanes>(whole));
  mine[4] = static_cast<float>(warp::min<Lanes>(whole));
}

__global__ void argmax_kernel(int* out, const float* values) {
  out[threadIdx.x] = warp::argmax(values[threadIdx.x], 100 - warp::lane());
}

}  // namespace

TEMPLATE_TEST_CASE("each lane gets its own group's sum and extremes", "", Fixed<1>, Fixed<2>, Fixed<8>,
                   Fixed<32>) {
  constexpr int lanes = static_limit<TestType>;
  const auto values = test::random_values(threads, lanes);
  std::vector<int> whole(threads);
  std::transform(values.begin(), values.end(), whole.begin(),
                 [](float x) { return static_cast<int>(1000 * x); });
  std::vector<double> expected;
  for (int thread = 0; thread < threads; ++thread) {
    const int first = thread - thread % lanes;
    const float* floats = &values[first];
    const int* ints = &whole[first];
    expected.insert(
        expected.end(),
        {std::accumulate(floats, floats + lanes, 0.0), 1.0 * *std::max_element(floats, floats + lanes),
         std::accumulate(ints, ints + lanes, 0.0), 1.0 * *std::max_element(ints, ints + lanes),
         1.0 * *std::min_element(ints, ints + lanes)});
  }
  const test::Guarded input(values);
  const test::Guarded out(5 * threads);
  launch(reduce_kernel<lanes>, {1, threads}, out.data(), input.data());
  test::check_close(out.read(), expected, 5e-6);
}

TEST_CASE("argmax tells values one bit apart, and takes the lowest index on a tie") {
  const auto argmax = [](const std::vector<float>& values) {
    const test::Guarded input(values);
    const Buffer<int> out(warp::size);
    launch(argmax_kernel, {}, out.data(), input.data());
    return download(out);
  };
  const float base = GENERATE(-3.F, 0.F, 3.F);
  std::vector<float> values(warp::size, base);
  values[4] = std::nextafter(base, 9.F);
  CHECK(argmax(values) == std::vector<int>(warp::size, 96));
  values[20] = values[4];
  CHECK(argmax(values) == std::vector<int>(warp::size, 80));
}
