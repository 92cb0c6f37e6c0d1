#include "microgpt_cuda/ops/linear_w4.cuh"

#include "support/operators.cuh"
#include "support/references.hpp"

using namespace microgpt;

namespace {

struct W4Case {
  int tokens;
  Int4Shape shape;
  test::Placement placement = test::aligned;
  bool biased = true;
};

/// Every code and zero, and scales of both signs that differ from group to group.
ops::Int4Matrix random_int4_matrix(Int4Shape shape) {
  ops::Int4Matrix matrix(shape);
  std::mt19937 generator(2);
  for (auto& code : matrix.codes) code = generator() % 16;
  for (auto& zero : matrix.zeros) zero = generator() % 16;
  matrix.scales = test::widened(test::random_elements<Half>(static_cast<int>(matrix.scales.size()), 3, 0.1F));
  return matrix;
}

/// Returns whether the sums were split.
template <class T, class Out = T>
bool check_linear_w4(const W4Case& c) {
  const int outputs = c.shape.rows;
  const int inputs = c.shape.columns;
  CAPTURE(c.tokens, outputs, inputs, c.shape.group_size, c.placement, c.biased);
  const ops::Int4Matrix matrix = random_int4_matrix(c.shape);
  std::vector<float> weights(matrix.codes.size());
  for (int i = 0; i < outputs * inputs; ++i) {
    const int group = i / inputs * c.shape.groups() + i % inputs / c.shape.group_size;
    weights[i] = matrix.scales[group] * static_cast<float>(matrix.codes[i] - matrix.zeros[group]);  // exact
  }
  const auto x = test::random_elements<T>(c.tokens * inputs, 1);
  const auto bias = test::random_elements<T>(c.biased ? outputs : 0, 4, 4);
  const ops::PackedInt4 packed = ops::pack(matrix);

  const test::GuardedArray<std::uint32_t> codes(packed.codes, test::aligned),
      groups(packed.groups, test::aligned);
  const test::GuardedArray<T> input(x, c.tokens, inputs, c.placement), offsets(bias);
  const test::GuardedArray<Out> out(c.tokens, outputs, c.placement);
  const ops::LinearW4<T, Out> op{
      out.view(), input.view(), {codes.data(), groups.data(), c.shape}, c.biased ? offsets.data() : nullptr};
  test::run_both_ways([&](const ops::Context& context) { ops::linear_w4(op, context); }, workspace_bytes(op),
                      out);
  test::check_rounded(out.read(), test::projected(test::widened(x), weights, inputs, test::widened(bias)));
  return workspace_bytes(op) > 0;
}

/// `c`, with more inputs if it takes more to split its sums.
template <class T, class Out = T>
void check_split_linear_w4(W4Case c) {
  c.shape.columns = test::first_shared_size(c.shape.columns, [&](int inputs) {
    alignas(pack_bytes) const T unread{};
    alignas(pack_bytes) const std::uint32_t word = 0;
    Out unwritten{};
    return workspace_bytes(ops::LinearW4<T, Out>{{&unwritten, 1, c.shape.rows},
                                                 {&unread, 1, inputs},
                                                 {&word, &word, {c.shape.rows, inputs, c.shape.group_size}}});
  });
  CHECK((check_linear_w4<T, Out>(c)));
}

}  // namespace

TEMPLATE_TEST_CASE("linear_w4 matches float64 for each number of tokens", "", Half, BFloat16) {
  const int tokens = GENERATE(0, 1, 7, 8, 9, 16);
  check_linear_w4<TestType>({tokens, {27, 172, 64}, test::unaligned, tokens % 2 == 0});
  check_linear_w4<TestType>(
      {tokens, {test::effort(40, 776), test::effort(200, 1160), 128}, test::aligned, tokens % 2 != 0});
}

TEMPLATE_TEST_CASE("linear_w4 takes any alignment, stride, group and small size", "", Half, BFloat16) {
  for (const test::Placement placement : {test::unaligned, test::aligned_gaps, test::odd_gaps})
    check_linear_w4<TestType>({2, {17, 136, 64}, placement});
  for (const int group_size : {64, 256, 1024}) check_linear_w4<TestType>({2, {33, 584, group_size}});
  check_linear_w4<TestType>({2, {27, 172}});
  check_linear_w4<TestType>({1, {1, 1}});
  check_linear_w4<TestType>({3, {0, 8}});
}

TEMPLATE_TEST_CASE("linear_w4 splits long sums where outputs are few", "", Half, BFloat16) {
  check_split_linear_w4<TestType>({test::effort(2, 16), {test::effort(13, 27), test::effort(1032, 28680)}});
  check_split_linear_w4<TestType>(
      {test::effort(1, 9), {5, test::effort(1077, 11009), 64}, test::odd_gaps, false});
  if (test::is_thorough()) check_split_linear_w4<TestType>({7, {200, 16384}});
}

TEMPLATE_TEST_CASE("linear_w4 needs no workspace where outputs are many", "", Half, BFloat16) {
  CHECK_FALSE(check_linear_w4<TestType>({2, {test::effort(257, 50257), test::effort(72, 172)}}));
  CHECK_FALSE(
      check_linear_w4<TestType>({test::effort(1, 9), {test::effort(136, 8712), test::effort(264, 1160)}}));
}

TEST_CASE("linear_w4 rounds no weight, as an f32 output shows") {
  check_linear_w4<BFloat16, float>({9, {27, 172, 64}, test::unaligned});
  check_linear_w4<BFloat16, float>({1, {40, 264}});
  check_split_linear_w4<BFloat16, float>({2, {16, 1032}});
}

TEST_CASE("linear_w4 names the argument that it refuses") {
  using Op = ops::LinearW4<Half>;
  constexpr Int4Shape shape{4, 131072};
  const test::GuardedArray<Half> out(2, shape.rows, test::aligned), x(2, shape.columns, test::aligned);
  const Buffer<std::uint32_t> codes(shape.code_words()), groups(shape.group_words());
  const test::Refusals<Op> refuses{
      "linear_w4", {out.view(), x.view(), {codes.data(), groups.data(), shape}}, ops::linear_w4};
  refuses("the number of rows of x is 17", [](Op& op) { op.x.rows = op.out.rows = 17; });
  refuses("x has shape [2, 8]", [](Op& op) { op.x.columns = 8; });
  refuses("x has a stride of 8", [](Op& op) { op.x.stride = 8; });
  refuses("x is null", [](Op& op) { op.x.data = nullptr; });
  refuses("out has shape [2, 3]", [](Op& op) { op.out.columns = 3; });
  refuses("out is null", [](Op& op) { op.out.data = nullptr; });
  refuses("the weights cannot have shape [4, 0]", [](Op& op) { op.weights.shape.columns = 0; });
  refuses("the weights cannot have shape [-1, ", [](Op& op) { op.weights.shape.rows = -1; });
  refuses("group_size is 32", [](Op& op) { op.weights.shape.group_size = 32; });
  refuses("group_size is 192", [](Op& op) { op.weights.shape.group_size = 192; });
  refuses("weights.codes is null", [](Op& op) { op.weights.codes = nullptr; });
  refuses("weights.groups is null", [](Op& op) { op.weights.groups = nullptr; });
  refuses("weights.codes must be aligned", [](Op& op) { ++op.weights.codes; });
  refuses("weights.groups must be aligned", [](Op& op) { ++op.weights.groups; });
  refuses.bad_workspaces(workspace_bytes(refuses.sound));
}
