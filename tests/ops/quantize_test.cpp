#include "microgpt_cuda/ops/quantize.hpp"

#include <cfloat>

#include "support/rounding.hpp"

using namespace microgpt;

namespace {

/// Each weight is within half of a step that is a fifteenth of its group's span, which includes 0.
void check_half_step(const std::vector<float>& weights, const ops::Int4Matrix& matrix) {
  const int columns = matrix.shape.columns;
  for (int row = 0; row < matrix.shape.rows; ++row) {
    for (int first = 0; first < columns; first += matrix.shape.group_size) {
      CAPTURE(row, first);
      const int count = std::min(matrix.shape.group_size, columns - first);
      const float* start = weights.data() + row * columns + first;
      const std::vector<float> group(start, start + count);
      const double lowest = std::min(0.F, *std::min_element(start, start + count));
      const double highest = std::max(0.F, *std::max_element(start, start + count));
      std::vector<float> restored(count);
      for (int i = 0; i < count; ++i) restored[i] = matrix.weight(row, first + i);
      test::check_close(restored, group, (highest - lowest) / 30 * (1 + 0x1p-16) + FLT_MIN);
    }
  }
}

ops::Int4Matrix quantized_row(const std::vector<float>& weights) {
  return ops::quantize(MatrixView<const float>{weights.data(), 1, static_cast<int>(weights.size())});
}

}  // namespace

TEMPLATE_TEST_CASE("quantize moves no weight by more than half a step", "", float, Half, BFloat16) {
  const int group_size = GENERATE(64, 128, 256);
  const int rows = 27;
  const int columns = 172;
  auto values = test::random_values(rows * columns, 1);
  for (int i = 0; i < rows * columns; ++i) values[i] *= 1 + i % 300;  // so that groups differ in size
  const auto weights = test::narrowed<TestType>(values);
  check_half_step(test::widened(weights),
                  ops::quantize(MatrixView<const TestType>{weights.data(), rows, columns}, group_size));
}

TEST_CASE("quantize takes groups of one sign, of zeros and of extreme sizes") {
  for (const std::vector<float>& weights : std::vector<std::vector<float>>{
           {3, 4, 5}, {-3, -4, -5}, {7}, {0, 0}, {-7.5F, 7.5F}, {1e-44F, -1e-40F}, {-3e38F, 0, 3e38F}}) {
    CAPTURE(weights);
    check_half_step(weights, ops::unpack(ops::pack(quantized_row(weights))));
  }
}

TEST_CASE("quantize keeps zero exact, and uses all sixteen codes") {
  const ops::Int4Matrix matrix = quantized_row({-1.1F, 0, 2.3F});
  CHECK(matrix.weight(0, 1) == 0);
  CHECK(matrix.codes == std::vector<std::uint8_t>{0, 5, 15});
}

TEST_CASE("quantize reads nothing between strided rows") {
  const std::vector<float> weights{1, -2, NAN, 3, 4};
  check_half_step({1, -2, 3, 4}, ops::quantize(MatrixView<const float>{weights.data(), 2, 2, 3}));
}

TEST_CASE("unpack gives back what was packed") {
  const Int4Shape shape = GENERATE(Int4Shape{0, 8}, Int4Shape{1, 1}, Int4Shape{16, 64, 64},
                                   Int4Shape{27, 172, 64}, Int4Shape{33, 600, 256});
  const auto weights = test::random_values(shape.rows * shape.columns, 1);
  const auto matrix =
      ops::quantize(MatrixView<const float>{weights.data(), shape.rows, shape.columns}, shape.group_size);
  const ops::Int4Matrix again = ops::unpack(ops::pack(matrix));
  CHECK(again.codes == matrix.codes);
  CHECK(again.scales == matrix.scales);
  CHECK(again.zeros == matrix.zeros);
}

TEST_CASE("packed words are as the format defines them") {
  ops::Int4Matrix matrix({17, 70, 64});  // two tiles by two
  std::vector<std::uint32_t> codes(512), groups(64);
  const auto code = [&](int row, int column) -> std::uint8_t& { return matrix.codes[row * 70 + column]; };
  for (int column = 0; column < 8; ++column) code(0, column) = column + 1;
  codes[0] = 0x86427531;  // even columns in the lower half
  code(1, 0) = codes[1] = 9;
  code(0, 32) = codes[2] = 10;
  code(0, 8) = codes[4] = 11;   // the next lane
  code(2, 0) = codes[16] = 12;  // the next quad
  code(15, 63) = 13;
  codes[127] = 0xd0000000;
  code(0, 64) = codes[128] = 14;  // the next tile
  code(16, 69) = 15;
  codes[384] = 0x0f000000;

  const auto set_group = [&](int row, int group, float scale, std::uint8_t zero) {
    matrix.scales[row * 2 + group] = scale;
    matrix.zeros[row * 2 + group] = zero;
  };
  set_group(0, 0, 1, 8);
  groups[0] = 0x3f800008;
  set_group(3, 1, -0.5F, 15);
  groups[19] = 0xbf00000f;
  set_group(16, 1, 0x1.00003ep1F, 1);  // 0x4000001f, whose four lowest bits give way
  groups[48] = 0x40000011;

  const ops::PackedInt4 packed = ops::pack(matrix);
  CHECK(packed.codes == codes);
  CHECK(packed.groups == groups);
  CHECK(ops::unpack({matrix.shape, codes, groups}).weight(0, 2) == 3 - 8);
}

TEST_CASE("quantize, pack and unpack name what they refuse") {
  const auto refuses = [](const char* cause, const auto& action) {
    test::check_throws<ArgumentError>(action, {cause});
  };
  const float weight = 1;
  refuses("quantize: weights[0, 1] is not finite", [] { quantized_row({1, NAN}); });
  refuses("quantize: weights[0, 0] is not finite", [] { quantized_row({-HUGE_VALF}); });
  refuses("quantize: the weights cannot have shape [1, 0]", [] { quantized_row({}); });
  for (const int group_size : {0, 32, 96, -64})
    refuses("quantize: group_size is",
            [&] { ops::quantize(MatrixView<const float>{&weight, 1, 1}, group_size); });
  refuses("Int4Matrix: the weights cannot have shape [-1, 8]", [] { ops::pack(ops::Int4Matrix({-1, 8})); });

  using ops::Int4Matrix;
  const auto pack_refuses = [&](const char* cause, void (*change)(Int4Matrix&)) {
    Int4Matrix matrix({2, 3});
    change(matrix);
    refuses(cause, [&] { ops::pack(matrix); });
  };
  pack_refuses("pack: codes[4] is 16", [](Int4Matrix& matrix) { matrix.codes[4] = 16; });
  pack_refuses("pack: zeros[1] is 255", [](Int4Matrix& matrix) { matrix.zeros[1] = 255; });
  pack_refuses("pack: scales[1] is not finite", [](Int4Matrix& matrix) { matrix.scales[1] = NAN; });
  pack_refuses("pack: codes has 5 entries", [](Int4Matrix& matrix) { matrix.codes.pop_back(); });
  pack_refuses("pack: scales has 1 entries", [](Int4Matrix& matrix) { matrix.scales.pop_back(); });
  pack_refuses("pack: zeros has 0 entries", [](Int4Matrix& matrix) { matrix.zeros.clear(); });
  pack_refuses("pack: group_size is 1", [](Int4Matrix& matrix) { matrix.shape.group_size = 1; });

  const ops::PackedInt4 packed = ops::pack(Int4Matrix({2, 3}));
  refuses("unpack: codes has 0 entries", [&] { ops::unpack({packed.shape, {}, packed.groups}); });
  refuses("unpack: groups has 0 entries", [&] { ops::unpack({packed.shape, packed.codes, {}}); });
  refuses("unpack: group_size is 65", [&] { ops::unpack({{2, 3, 65}, packed.codes, packed.groups}); });
}
