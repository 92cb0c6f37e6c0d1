#include "microgpt_cuda/warp/matmul.cuh"

#include "support/guarded.cuh"

using namespace microgpt;

namespace {

template <int Lanes, class Rows, class Columns, class Store>
__global__ void matmul_kernel(float* out, MatrixView<const float, Rows, Columns> matrix, const float* x,
                              Store store) {
  warp::matmul<Lanes>(out, matrix, x, store);
}

/// `expect(old, product)` is what `store` should leave. The rows are a NaN apart.
template <int Lanes, class Rows, class Columns, class Store, class Expect>
void check_matmul(Rows rows, Columns columns, Store store, Expect expect) {
  CAPTURE(Lanes, static_cast<int>(rows), static_cast<int>(columns));
  const int stride = columns + 1;
  auto weights = test::random_values(rows * stride, 1, 1 / std::sqrt(static_cast<float>(columns)));
  const auto x = test::random_values(columns, 2);
  const auto old = test::random_values(rows, 3);
  std::vector<double> expected;
  for (int row = 0; row < rows; ++row) {
    weights[row * stride + columns] = NAN;
    double product = 0;
    for (int i = 0; i < columns; ++i) product += static_cast<double>(weights[row * stride + i]) * x[i];
    expected.push_back(expect(old[row], product));
  }
  const test::Guarded matrix(weights);
  const test::Guarded input(x);
  const test::Guarded out(old);
  const MatrixView<const float, Rows, Columns> view{matrix.data(), rows, columns, stride};
  launch(matmul_kernel<Lanes, Rows, Columns, Store>, {}, out.data(), view, input.data(), store);
  test::check_close(out.read(), expected, 5e-6);
}

template <int Lanes, class Rows, class Columns>
void check_product(Rows rows, Columns columns) {
  check_matmul<Lanes>(rows, columns, warp::Assign{}, [](double /*old*/, double product) { return product; });
}

}  // namespace

TEST_CASE("matmul matches float64 at run-time sizes") {
  const int rows = GENERATE(1, 27, 33);
  const int columns = GENERATE(1, 5, 16, 172);
  check_product<1>(rows, columns);
  check_product<8>(rows, columns);
  check_product<32>(rows, columns);
}

TEST_CASE("matmul matches float64 at compile-time sizes") {
  check_product<1>(Fixed<48>{}, Fixed<16>{});
  check_product<1>(Fixed<65>{}, Fixed<7>{});
  check_product<2>(Fixed<15>{}, Fixed<22>{});
  check_product<4>(AtMost<20>{9}, AtMost<40>{17});
}

TEST_CASE("matmul adds to a residual, or applies an activation") {
  check_matmul<2>(33, 9, warp::Accumulate{}, [](double old, double product) { return old + product; });
  check_matmul<2>(33, 9, warp::Rectify{}, [](double, double x) { return x > 0 ? x : 0; });
  check_matmul<2>(33, 9, warp::Rectify{true}, [](double, double x) { return x > 0 ? x * x : 0; });
}
