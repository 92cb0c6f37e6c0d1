#include "microgpt_cuda/ops/linear.cuh"

#include "support/operators.cuh"
#include "support/references.hpp"

using namespace microgpt;
using ops::WeightLayout;

namespace {

struct LinearCase {
  int tokens, outputs, inputs;
  WeightLayout layout = WeightLayout::nk;
  test::Placement placement = test::aligned;
  bool biased = true;
  test::Placement x_placement = placement;
};

template <class T>
struct LinearResult {
  std::vector<T> out;
  bool split;
};

template <class T, class Out = T>
LinearResult<Out> check_linear(const LinearCase& c) {
  const bool nk = c.layout == WeightLayout::nk;
  CAPTURE(c.tokens, c.outputs, c.inputs, nk, c.placement, c.biased, c.x_placement);
  const auto x = test::random_elements<T>(c.tokens * c.inputs, 1);
  const auto weights = test::random_elements<T>(c.outputs * c.inputs, 2);
  const auto bias = test::random_elements<T>(c.biased ? c.outputs : 0, 3, 4);
  auto stored = weights;
  for (int i = 0; !nk && i < c.outputs * c.inputs; ++i)
    stored[i % c.inputs * c.outputs + i / c.inputs] = weights[i];

  const test::GuardedArray<T> input(x, c.tokens, c.inputs, c.x_placement), offsets(bias);
  const test::GuardedArray<T> matrix(stored, nk ? c.outputs : c.inputs, nk ? c.inputs : c.outputs,
                                     c.placement);
  const test::GuardedArray<Out> out(c.tokens, c.outputs, c.placement);
  const ops::Linear<T, Out> op{out.view(), input.view(), matrix.view(), c.layout,
                               c.biased ? offsets.data() : nullptr};
  test::run_both_ways([&](const ops::Context& context) { ops::linear(op, context); }, workspace_bytes(op),
                      out);
  test::check_rounded(
      out.read(), test::projected(test::widened(x), test::widened(weights), c.inputs, test::widened(bias)));
  return {out.read(), workspace_bytes(op) > 0};
}

/// `c`, with more inputs if it takes more to split its sums.
template <class T, class Out = T>
void check_split_linear(LinearCase c) {
  c.inputs = test::first_shared_size(c.inputs, [&](int inputs) {
    alignas(pack_bytes) const T unread{};
    Out unwritten{};
    const int rows = c.layout == WeightLayout::nk ? c.outputs : inputs;
    const int columns = c.layout == WeightLayout::nk ? inputs : c.outputs;
    return workspace_bytes(ops::Linear<T, Out>{{&unwritten, 1, c.outputs},
                                               {&unread, 1, inputs},
                                               {&unread, rows, columns, columns + c.placement.gap},
                                               c.layout});
  });
  CHECK(check_linear<T, Out>(c).split);
}

WeightLayout each_weight_layout() { return GENERATE(WeightLayout::nk, WeightLayout::kn); }

constexpr int linear_tokens = 3;
constexpr int linear_outputs = 40;
constexpr int linear_inputs = 200;

/// Projects `x`, and then `x` with its rows in reverse, out of shared memory.
__global__ void project_twice_kernel(float* out, warp::NkWeights<Half, true> weights, const Half* x) {
  constexpr int size = linear_tokens * linear_inputs;
  Half* shared = shared_memory<Half>();
  for (int i = block::thread(); i < size; i += block::threads()) {
    shared[i] = x[i];
    shared[size + i] = x[(linear_tokens - 1 - i / linear_inputs) * linear_inputs + i % linear_inputs];
  }
  __syncthreads();
  for (int first = 0; first < linear_outputs; first += block::tile_outputs<decltype(weights)>) {
    for (int call = 0; call < 2; ++call) {
      block::project<8>(weights, {shared + call * size, linear_tokens, linear_inputs}, first,
                        reinterpret_cast<float*>(shared + 2 * size),
                        [&](int token, int output, float product) {
                          out[(call * linear_tokens + token) * linear_outputs + output] = product;
                        });
    }
  }
}

}  // namespace

TEMPLATE_TEST_CASE("linear matches float64 for each number of tokens", "", float, Half, BFloat16) {
  const WeightLayout layout = each_weight_layout();
  for (const int tokens : {0, 1, 7, 8, 9, 16}) {
    check_linear<TestType>({tokens, 27, 172, layout, test::unaligned, tokens % 2 == 0});
    check_linear<TestType>(
        {tokens, test::effort(40, 776), test::effort(72, 776), layout, test::aligned, tokens % 2 != 0});
  }
}

TEMPLATE_TEST_CASE("linear takes any alignment, stride and small size", "", float, Half, BFloat16) {
  const WeightLayout layout = each_weight_layout();
  for (const test::Placement placement : {test::unaligned, test::aligned_gaps, test::odd_gaps}) {
    check_linear<TestType>({2, 24, 72, layout, placement, true, test::aligned});
    check_linear<TestType>({2, 24, 72, layout, test::aligned, true, placement});
  }
  check_linear<TestType>({2, 27, 172, layout});
  check_linear<TestType>({2, 27, 64, layout});
  check_linear<TestType>({1, 1, 1, layout});
  check_linear<TestType>({3, 8, 8, layout});
  check_linear<TestType>({3, 0, 8, layout});
}

TEMPLATE_TEST_CASE("linear splits long sums where outputs are few", "", float, Half, BFloat16) {
  const WeightLayout layout = each_weight_layout();
  check_split_linear<TestType>({test::effort(2, 16), test::effort(8, 24), test::effort(1032, 28680), layout});
  check_split_linear<TestType>(
      {test::effort(1, 9), test::effort(7, 27), test::effort(1077, 11009), layout, test::odd_gaps, false});
  if (test::is_thorough()) check_split_linear<TestType>({7, 200, 8192, layout});
}

TEMPLATE_TEST_CASE("linear needs no workspace where outputs are many", "", float, Half, BFloat16) {
  const WeightLayout layout = each_weight_layout();
  CHECK_FALSE(check_linear<TestType>({2, test::effort(257, 50257), test::effort(40, 72), layout}).split);
  CHECK_FALSE(
      check_linear<TestType>({test::effort(1, 9), test::effort(136, 8712), test::effort(264, 584), layout})
          .split);
}

TEST_CASE("linear keeps fp32's precision in an f32 output of 16-bit inputs") {
  const WeightLayout layout = each_weight_layout();
  check_linear<Half, float>({9, 27, 172, layout, test::unaligned});
  check_linear<Half, float>({1, 40, 264, layout});
  check_split_linear<Half, float>({2, 8, 1032, layout});
}

TEMPLATE_TEST_CASE("a token's projection has the same bits whatever tokens come with it", "", float, Half) {
  const WeightLayout layout = each_weight_layout();
  const int inputs = GENERATE(264, test::effort(520, 8200));
  const auto alone = check_linear<TestType, float>({1, 24, inputs, layout}).out;
  auto first_of_many = check_linear<TestType, float>({16, 24, inputs, layout}).out;
  first_of_many.resize(alone.size());
  CHECK(test::same_bits(first_of_many, alone));
}

TEST_CASE("a block projects from shared memory twice on one scratch") {
  using Weights = warp::NkWeights<Half, true>;
  constexpr int warps = 3;
  auto x = test::random_elements<Half>(linear_tokens * linear_inputs, 1);
  const auto weights = test::random_elements<Half>(linear_outputs * linear_inputs, 2);
  const test::GuardedArray<Half> input(x), matrix(weights, linear_outputs, linear_inputs, test::aligned);
  const test::Guarded out(2 * linear_tokens * linear_outputs);
  const std::size_t shared =
      2 * sizeof(Half) * x.size() + sizeof(float) * block::project_scratch<Weights>(linear_tokens, warps);
  launch(project_twice_kernel, {1, warps * warp::size, shared}, out.data(), Weights{matrix.view()},
         input.data());
  const auto rows = x;
  for (int token = linear_tokens; token > 0; --token)
    x.insert(x.end(), rows.begin() + (token - 1) * linear_inputs, rows.begin() + token * linear_inputs);
  test::check_rounded(out.read(), test::projected(test::widened(x), test::widened(weights), linear_inputs));
}

TEST_CASE("linear names the argument that it refuses") {
  using Op = ops::Linear<float>;
  constexpr int inputs = 65536;
  const test::Guarded out(2, 4, test::aligned), x(2, inputs, test::aligned),
      weights(4, inputs, test::aligned);
  const test::Refusals<Op> refuses{"linear", {out.view(), x.view(), weights.view()}, ops::linear};
  refuses("the number of rows of x is 17", [](Op& op) { op.x.rows = op.out.rows = 17; });
  refuses("the number of rows of x is -1", [](Op& op) { op.x.rows = op.out.rows = -1; });
  refuses("x has shape [2, 8], but must be [2, 65536]", [](Op& op) { op.x.columns = 8; });
  refuses("x has shape [2, 65536], but must be [2, 4]", [](Op& op) { op.layout = WeightLayout::kn; });
  refuses("x has a stride of 8", [](Op& op) { op.x.stride = 8; });
  refuses("x is null", [](Op& op) { op.x.data = nullptr; });
  refuses("out has shape [1, 4]", [](Op& op) { op.out.rows = 1; });
  refuses("out has shape [2, 3]", [](Op& op) { op.out.columns = 3; });
  refuses("out has a stride of 3", [](Op& op) { op.out.stride = 3; });
  refuses("out is null", [](Op& op) { op.out.data = nullptr; });
  refuses("weights has the negative shape", [](Op& op) { op.weights.rows = -4; });
  refuses("weights has a stride of 0", [](Op& op) { op.weights.stride = 0; });
  refuses("weights is null", [](Op& op) { op.weights.data = nullptr; });
  refuses("the weights' number of inputs is 0", [](Op& op) { op.weights.columns = op.x.columns = 0; });
  refuses("the weights' number of outputs is", [](Op& op) { op.weights.rows = (1 << 30) + 1; });
  refuses.bad_workspaces(workspace_bytes(refuses.sound));
}
