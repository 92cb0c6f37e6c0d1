#include "microgpt_cuda/ops/residual_norm.cuh"

#include "support/operators.cuh"
#include "support/references.hpp"

using namespace microgpt;

namespace {

struct NormCase {
  int rows, width;
  NormKind kind;
  test::Placement placement = test::aligned;
  bool x = true, residual = true, new_residual = true, gain = true, bias = true;  // which are given
  bool in_place = false;
  float centre = 0.5F;  // of the residual; not zero, so that the two kinds differ
  float deviation = 1;
  float epsilon = 0.1F;
};

template <class T, class Residual = T>
void check_residual_norm(const NormCase& c) {
  CAPTURE(c.rows, c.width, c.kind, c.placement, c.x, c.residual, c.new_residual, c.gain, c.bias, c.in_place);
  const int size = c.rows * c.width;
  const auto x = test::random_elements<T>(size, 1, c.deviation);
  auto stream = test::random_values(size, 2, c.deviation);
  for (float& value : stream) value += c.centre;
  const auto residual = test::narrowed<Residual>(stream);
  const auto gain = c.gain ? test::random_elements<T>(c.width, 3) : std::vector<T>(c.width, from_float<T>(1));
  const auto bias = c.bias ? test::random_elements<T>(c.width, 4) : std::vector<T>(c.width);

  const test::GuardedArray<T> first(x, c.rows, c.width, c.placement), fresh_out(c.rows, c.width, c.placement);
  const test::GuardedArray<Residual> second(residual, c.rows, c.width, c.placement),
      fresh_sum(c.rows, c.width, c.placement);
  const test::GuardedArray<T> gains(gain, c.placement), biases(bias, c.placement);
  const auto& out = c.in_place ? first : fresh_out;
  const auto& new_residual = c.in_place ? second : fresh_sum;
  ops::ResidualNorm<T, Residual> op{out.view()};
  op.norm = {c.kind, c.gain ? gains.data() : nullptr, c.bias ? biases.data() : nullptr, c.epsilon};
  if (c.x) op.x = first.view();
  if (c.residual) op.residual = second.view();
  if (c.new_residual) op.new_residual = new_residual.view();
  test::run_both_ways([&](const ops::Context& context) { ops::residual_norm(op, context); }, 0, out,
                      new_residual);

  std::vector<float> sums(size);  // one addition, so fp32 gives the nearest float
  for (int i = 0; i < size; ++i)
    sums[i] = (c.x ? to_float(x[i]) : 0) + (c.residual ? to_float(residual[i]) : 0);
  if (c.new_residual) {
    const auto stored = test::narrowed<Residual>(sums);
    CHECK(test::same_bits(new_residual.read(), stored));
    sums = test::widened(stored);
  }
  test::check_rounded(out.read(),
                      test::normed(sums, c.kind, c.epsilon, test::widened(gain), test::widened(bias)));
}

NormKind each_norm_kind() { return GENERATE(NormKind::rms, NormKind::layer); }

}  // namespace

TEMPLATE_TEST_CASE("residual_norm matches float64 at any width", "", float, Half, BFloat16) {
  const NormKind kind = each_norm_kind();
  for (const int width :
       {1, 7, 172, 768, 1024, 1025, 4096, 4097, 16384, 16385, ops::ResidualNorm<TestType>::max_width})
    check_residual_norm<TestType>({width < 4096 ? 3 : test::effort(1, 5), width, kind});
  check_residual_norm<TestType>({test::effort(9, 2000), 264, kind});
  check_residual_norm<TestType>({0, 264, kind});
}

TEMPLATE_TEST_CASE("residual_norm takes any alignment and stride, in place or not", "", float, Half,
                   BFloat16) {
  const NormKind kind = each_norm_kind();
  for (const test::Placement placement :
       {test::unaligned, test::aligned, test::aligned_gaps, test::odd_gaps}) {
    for (const int width : {172, test::effort(264, 20000)}) {
      NormCase c{3, width, kind, placement};
      check_residual_norm<TestType>(c);
      c.in_place = true;
      check_residual_norm<TestType>(c);
    }
  }
}

TEST_CASE("residual_norm keeps an f32 residual beside 16-bit rows") {
  NormCase c{2, 0, each_norm_kind(), GENERATE(test::aligned, test::unaligned)};
  for (const int width : {172, 4104, test::effort(264, 32768)}) {
    c.width = width;
    c.in_place = !c.in_place;
    check_residual_norm<Half, float>(c);
  }
  c.centre = 1e5F;  // more than a Half holds
  c.deviation = 1e3F;
  check_residual_norm<Half, float>(c);
}

TEST_CASE("residual_norm leaves out what is null") {
  const NormKind kind = each_norm_kind();
  for (bool NormCase::* given :
       {&NormCase::x, &NormCase::residual, &NormCase::new_residual, &NormCase::gain, &NormCase::bias}) {
    NormCase c{2, 172, kind};
    c.*given = false;
    check_residual_norm<BFloat16>(c);
    check_residual_norm<Half, float>(c);
  }
}

TEST_CASE("LayerNorm keeps the variance of a row that is far from zero") {
  NormCase c{2, GENERATE(172, 5001), NormKind::layer};
  c.centre = 3000;
  check_residual_norm<float>(c);
  check_residual_norm<Half, float>(c);
}

TEST_CASE("residual_norm sums squares that a Half cannot hold") {
  NormCase c{2, 172, each_norm_kind()};
  c.deviation = 5000;
  c.epsilon = 0;
  check_residual_norm<Half>(c);
}

TEST_CASE("the norm of a row of zeros is the bias") {
  const auto bias = test::random_values(27, 1);
  const test::Guarded x(std::vector<float>(27, 0)), biases(bias), out(27);
  ops::residual_norm<float, float>(
      {out.view(), {}, x.view(), {}, {each_norm_kind(), nullptr, biases.data()}});
  CHECK(out.read() == bias);
}

TEST_CASE("residual_norm names the argument that it refuses") {
  using Op = ops::ResidualNorm<float>;
  const test::Guarded rows(2, 8, test::aligned);
  const test::Refusals<Op> refuses{
      "residual_norm", {rows.view(), rows.view(), rows.view(), rows.view()}, ops::residual_norm};
  refuses("out is null", [](Op& op) { op.out.data = nullptr; });
  refuses("out has the negative shape", [](Op& op) { op.out.rows = -1; });
  refuses("out has a stride of 7", [](Op& op) { op.out.stride = 7; });
  refuses("the width of out is 0", [](Op& op) { op.out.columns = 0; });
  refuses("the width of out is " + std::to_string(Op::max_width + 1),
          [](Op& op) { op.out.columns = op.out.stride = Op::max_width + 1; });
  refuses("epsilon is -1", [](Op& op) { op.norm.epsilon = -1; });
  refuses("epsilon is nan", [](Op& op) { op.norm.epsilon = NAN; });
  refuses("x and residual are both null", [](Op& op) { op.x = op.residual = {}; });
  refuses("x has shape [1, 8]", [](Op& op) { op.x.rows = 1; });
  refuses("residual has shape [2, 7]", [](Op& op) { op.residual.columns = 7; });
  refuses("new_residual has shape [3, 8]", [](Op& op) { op.new_residual.rows = 3; });
}
