#include "microgpt_cuda/warp/softmax.cuh"

#include "support/guarded.cuh"
#include "support/softmax.hpp"

using namespace microgpt;

namespace {

/// Each group of lanes takes one row.
template <int Lanes, class Size>
__global__ void softmax_kernel(float* rows, Size count) {
  warp::softmax<Lanes>(rows + std::size_t{threadIdx.x} / Lanes * count, count);
}

template <int Lanes, class Size>
void check_softmax(Size count, float offset) {
  CAPTURE(Lanes, static_cast<int>(count), offset);
  auto scores = test::random_values(warp::size / Lanes * count, count, 3);
  for (float& score : scores) score += offset;
  if (count > 1) scores[1] = -HUGE_VALF;
  std::vector<double> expected;
  for (auto row = scores.begin(); row != scores.end(); row += count) {
    for (const double probability : test::softmax({row, row + count})) expected.push_back(probability);
  }
  const test::Guarded rows(scores);
  launch(softmax_kernel<Lanes, Size>, {}, rows.data(), count);
  test::check_close(rows.read(), expected, 1e-6);
}

}  // namespace

TEST_CASE("softmax matches float64, however far the scores are from zero") {
  const float offset = GENERATE(0.F, 1e5F, -1e5F);
  const int count = GENERATE(1, 7, 27, 33, 500);
  check_softmax<32>(count, offset);
  check_softmax<4>(count, offset);
  check_softmax<8>(AtMost<16>{count % 16}, offset);
}
