#include "microgpt_cuda/block/matmul.cuh"

#include "support/guarded.cuh"

using namespace microgpt;

namespace {

constexpr float epsilon = 0.1F;

template <class View, class Threads>
__global__ void both_kernel(float* plain, float* normed, View matrix, const float* x, Threads threads) {
  block::matmul(plain, matrix, x, threads);
  block::rmsnorm_matmul(normed, matrix, x, epsilon, threads);
}

template <int Lanes, class Rows, class Columns, class Threads>
void check_products(Rows rows, Columns columns, Threads threads) {
  CAPTURE(Lanes, static_cast<int>(rows), static_cast<int>(columns), static_cast<int>(threads));
  using Tile = Tiles<Lanes>;
  const auto weights = test::random_values(rows * columns, 1, 1 / std::sqrt(static_cast<float>(columns)));
  auto x = test::random_values(columns, 2, 2);
  std::vector<float> tiled(Tile::size(rows, columns));
  std::vector<double> expected(round_up(rows, Tile::rows));
  double squares = 0;
  for (int column = 0; column < columns; ++column) {
    squares += static_cast<double>(x[column]) * x[column];
    for (int row = 0; row < rows; ++row) {
      tiled.at(Tile::index(row, column, columns)) = weights[row * columns + column];
      expected[row] += static_cast<double>(weights[row * columns + column]) * x[column];
    }
  }
  x.resize(round_up(columns, Tile::columns));
  const auto matrix = upload(tiled);
  const auto input = upload(x);
  const test::Guarded plain(static_cast<int>(expected.size())), normed(static_cast<int>(expected.size()));
  using View = TiledView<Lanes, Rows, Columns>;
  launch(both_kernel<View, Threads>, {1, threads}, plain.data(), normed.data(),
         View{matrix.data(), rows, columns}, input.data(), threads);
  test::check_close(plain.read(), expected, 5e-6);
  for (double& value : expected) value /= std::sqrt(squares / columns + epsilon);
  test::check_close(normed.read(), expected, 5e-6);
}

}  // namespace

TEST_CASE("a block's products match float64 at run-time sizes") {
  const int rows = GENERATE(1, 27, 130);
  const int columns = GENERATE(1, 17, 172);
  check_products<4>(rows, columns, 96);
  check_products<8>(rows, columns, 32);
}

TEST_CASE("a block's products match float64 at compile-time sizes") {
  check_products<4>(Fixed<48>{}, Fixed<16>{}, Fixed<128>{});
  check_products<8>(Fixed<5>{}, Fixed<70>{}, Fixed<128>{});
  check_products<1>(33, Fixed<6>{}, Fixed<64>{});
}
