#include "microgpt_cuda/warp/rmsnorm.cuh"

#include "support/guarded.cuh"

using namespace microgpt;

namespace {

constexpr float epsilon = 0.01F;

template <class Size>
__global__ void rmsnorm_kernel(float* out, const float* x, Size width) {
  warp::rmsnorm(out, x, width, epsilon);
}

template <class Size>
void check_rmsnorm(Size width) {
  CAPTURE(static_cast<int>(width));
  const auto values = test::random_values(width, width, 0.3F);
  double squares = 0;
  for (const double value : values) squares += value * value;
  std::vector<double> expected(values.begin(), values.end());
  for (double& value : expected) value /= std::sqrt(squares / width + epsilon);

  const test::Guarded x(values);
  const test::Guarded out(width);
  launch(rmsnorm_kernel<Size>, {}, out.data(), x.data(), width);
  test::check_close(out.read(), expected, 2e-6);
  launch(rmsnorm_kernel<Size>, {}, x.data(), x.data(), width);
  CHECK(x.read() == out.read());
}

}  // namespace

TEST_CASE("rmsnorm matches float64 at run-time widths, in place too") {
  check_rmsnorm(GENERATE(1, 3, 16, 31, 33, 129, 1000));
}

TEST_CASE("rmsnorm matches float64 at compile-time widths, in place too") {
  check_rmsnorm(Fixed<1>{});
  check_rmsnorm(Fixed<16>{});
  check_rmsnorm(Fixed<17>{});
  check_rmsnorm(Fixed<100>{});
  check_rmsnorm(AtMost<70>{33});
}
