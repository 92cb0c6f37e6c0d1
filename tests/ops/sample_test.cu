// core/sampling_rule_test.cpp holds the rule itself, and reaches this sampler through `draw_with_operator`.
#include "microgpt_cuda/ops/sample.cuh"

#include "microgpt_cuda/backends/cpu/sampler.hpp"
#include "support/operators.cuh"

using namespace microgpt;

namespace {

struct Drawn {
  std::vector<int> tokens;
  bool shared;  // whether several blocks took each row
};

/// A draw for each of `draws`, from rows that take the `kinds` in turn.
template <class T>
Drawn run_sample(const std::vector<std::vector<float>>& kinds, const Sampling& sampling,
                 const std::vector<Draw>& draws, test::Placement placement = test::unaligned) {
  const auto rows = static_cast<int>(draws.size());
  const std::size_t vocabulary = kinds[0].size();
  std::vector<T> values(rows * vocabulary);
  for (std::size_t kind = 0; kind < kinds.size(); ++kind) {
    const auto row = test::narrowed<T>(kinds[kind]);
    for (std::size_t i = kind; i < draws.size(); i += kinds.size())
      std::copy(row.begin(), row.end(), &values[i * vocabulary]);
  }
  const test::GuardedArray<T> logits(values, rows, static_cast<int>(vocabulary), placement);
  const test::GuardedArray<Draw> numbers(draws);
  const test::GuardedArray<int> tokens(rows);
  const ops::Sample<T> op{tokens.data(), logits.view(), sampling, numbers.data()};
  test::run_both_ways([&](const ops::Context& context) { ops::sample(op, context); }, workspace_bytes(op),
                      tokens);
  return {tokens.read(), workspace_bytes(op) > 0};
}

/// Returns whether blocks shared the rows.
template <class T>
bool check_like_the_cpu(const std::vector<std::vector<float>>& kinds, const Sampling& sampling, int rows,
                        test::Placement placement = test::unaligned) {
  CAPTURE(rows, kinds[0].size(), sampling.temperature, sampling.top_k, sampling.top_p);
  std::vector<Draw> draws(rows);
  for (int row = 0; row < rows; ++row) draws[row] = {0x100000001ULL * row, 7 - row % 5};
  const Drawn drawn = run_sample<T>(kinds, sampling, draws, placement);
  const int step = rows / 32 | 1;  // the CPU sorts each row, which is too slow for all of many
  for (int row = rows - 1; row >= 0; row -= step) {
    CAPTURE(row);
    const auto logits = test::widened(test::narrowed<T>(kinds[row % kinds.size()]));
    CHECK(drawn.tokens[row] == detail::cpu::sample(logits, sampling, draws[row]));
  }
  return drawn.shared;
}

/// The temperatures are high enough that a draw mostly changes where a filter is left out.
Sampling each_kind_of_sampling() {
  return GENERATE(Sampling{0, 5, 0.5F}, Sampling{0.8F, 0, 1, 1}, Sampling{2, 5, 1, 2}, Sampling{2, 256, 1, 3},
                  Sampling{3, 257, 1, 4}, Sampling{1.5F, 0, 0.3F, 5}, Sampling{2, 50, 0.4F, 6},
                  Sampling{3, 2000, 0.5F, 7ULL << 32}, Sampling{1, 0, 0.9F, 8, 0.05F});
}

int rows_for_one_block_each(int vocabulary, const Sampling& sampling) {
  const float unread = 0;
  return test::rows_that_fill_the_gpu(ops::Sample<float>{nullptr, {&unread, 0, vocabulary}, sampling});
}

int shared_vocabulary(int least, const Sampling& sampling) {
  return test::first_shared_size(least, [&](int vocabulary) {
    const float unread = 0;
    return workspace_bytes(ops::Sample<float>{nullptr, {&unread, 1, vocabulary}, sampling});
  });
}

/// Every thread writes what it drew from each of two rows.
__global__ void __launch_bounds__(1024)
    sample_twice_kernel(int* out, MatrixView<const float> logits, Sampling sampling) {
  for (int row = 0; row < 2; ++row) {
    out[row * block::threads() + block::thread()] = block::sample(
        logits.row(row), logits.columns, sampling, {9, row}, *shared_memory<block::SamplerScratch>());
  }
}

}  // namespace

std::vector<int> test::draw_with_operator(const std::vector<float>& logits, const Sampling& sampling,
                                          int count) {
  std::vector<Draw> draws(count);
  for (std::size_t i = 0; i < draws.size(); ++i) draws[i].sample = i;
  return run_sample<float>({logits}, sampling, draws).tokens;
}

TEMPLATE_TEST_CASE("sample draws what the CPU draws where blocks share a row", "", float, Half, BFloat16) {
  const Sampling sampling = each_kind_of_sampling();
  const int vocabulary = shared_vocabulary(test::effort(4201, 50257), sampling);
  CHECK(check_like_the_cpu<TestType>(
      {test::random_values(vocabulary, 1, 2), test::random_values(vocabulary, 2)}, sampling,
      test::effort(1, 12), sampling.seed % 2 == 0 ? test::unaligned : test::aligned_gaps));
}

TEST_CASE("sample draws what the CPU draws where rows fill the GPU") {
  const Sampling sampling = each_kind_of_sampling();
  const int vocabulary = test::effort(4201, 9001);
  CHECK_FALSE(check_like_the_cpu<BFloat16>(
      {test::random_values(vocabulary, 1, 2), test::random_values(vocabulary, 2)}, sampling,
      rows_for_one_block_each(vocabulary, sampling), test::odd_gaps));
}

TEST_CASE("sample draws what the CPU draws from the largest vocabularies") {
  const Sampling sampling = each_kind_of_sampling();
  check_like_the_cpu<float>({test::random_values(test::effort(50257, 262144), 1, 2)}, sampling,
                            test::effort(1, 3));
  if (test::is_thorough())
    check_like_the_cpu<Half>({test::random_values(ops::max_vocabulary, 1)}, sampling, 1);
}

TEST_CASE("sample follows the rule on long rows that are tied, masked, infinite or NaN") {
  const Sampling sampling = GENERATE(Sampling{0}, Sampling{1}, Sampling{1, 40, 0.71F}, Sampling{1, 0, 0.31F},
                                     Sampling{1, 301, 0.71F});
  const int vocabulary = shared_vocabulary(test::effort(4201, 32001), sampling);
  const std::vector<float> masked(vocabulary, -HUGE_VALF);
  const auto noise = test::random_values(vocabulary, 1);
  std::vector<std::vector<float>> kinds{std::vector<float>(vocabulary, 1), masked, masked, noise, noise};
  kinds[1][vocabulary - 2] = kinds[1][17] = -3;
  kinds[3][vocabulary - 1] = HUGE_VALF;
  kinds[4][vocabulary - 1] = NAN;
  check_like_the_cpu<float>(kinds, sampling, test::effort(5, 30));
}

TEST_CASE("a draw does not depend on its row or on the rows beside it") {
  const Sampling sampling{1.5F, GENERATE(0, 50), 0.9F, 1};
  const auto logits = test::random_values(test::effort(4201, 32000), 1);
  const auto other = test::random_values(static_cast<int>(logits.size()), 2);
  const int alone = run_sample<float>({logits}, sampling, {{5, 2}}).tokens[0];
  CHECK(run_sample<float>({other, logits}, sampling, {{0, 0}, {1, 0}, {2, 0}, {5, 2}}).tokens[3] == alone);
}

TEST_CASE("each replay of a graph makes the draws that it then finds") {
  const auto values = test::random_values(8301, 1);
  const test::Guarded logits(values);
  const test::GuardedArray<int> token(1);
  const Buffer<Draw> number(1);
  const ops::Sample<float> op{token.data(), logits.view(), {1}, number.data()};
  const Buffer<char> workspace(workspace_bytes(op));
  const Graph graph =
      capture([&](cudaStream_t stream) { ops::sample(op, {stream, {workspace.data(), workspace.size()}}); });
  for (int position = 0; position < 3; ++position) {
    const Draw draw{4, position};
    copy(number.data(), &draw, 1, nullptr);
    check(cudaGraphLaunch(graph.get(), nullptr), "replay a graph");
    CHECK(token.read()[0] == detail::cpu::sample(values, op.sampling, draw));
  }
}

TEST_CASE("a block samples twice on one scratch") {
  const Sampling sampling = each_kind_of_sampling();
  const bool first_row_fails = GENERATE(false, true);
  const int vocabulary = test::effort(2501, 32000);
  const int threads = test::effort(288, 1024);
  CAPTURE(sampling.seed, first_row_fails);
  auto values = test::random_values(2 * vocabulary, 1, 2);
  if (first_row_fails) values[5] = NAN;
  const test::Guarded logits(values, 2, vocabulary, test::unaligned);
  const test::GuardedArray<int> out(2 * threads);
  launch(sample_twice_kernel, {1, threads, sizeof(block::SamplerScratch)}, out.data(), logits.view(),
         sampling);
  std::vector<int> expected;
  for (int row = 0; row < 2; ++row) {
    const auto start = values.begin() + row * vocabulary;
    expected.insert(expected.end(), threads,
                    detail::cpu::sample({start, start + vocabulary}, sampling, {9, row}));
  }
  test::check_close(out.read(), expected, 0);
}

TEST_CASE("sample does nothing with no rows") {
  const ops::Sample<float> op{nullptr, {nullptr, 0, 50257}};
  CHECK(workspace_bytes(op) == 0);
  test::run_both_ways([&](const ops::Context& context) { ops::sample(op, context); }, 0);
}

TEST_CASE("sample names the argument that it refuses") {
  using Op = ops::Sample<float>;
  const test::Guarded logits(2, 50257, test::aligned);
  const Buffer<int> tokens(2);
  const Buffer<Draw> draws(2);
  test::Refusals<Op> refuses{"sample", {tokens.data(), logits.view(), {}, draws.data()}, ops::sample};
  refuses.bad_workspaces(workspace_bytes(refuses.sound));
  refuses.sound.logits.columns = 27;
  refuses("tokens is null", [](Op& op) { op.tokens = nullptr; });
  refuses("draws is null", [](Op& op) { op.draws = nullptr; });
  refuses("logits is null", [](Op& op) { op.logits.data = nullptr; });
  refuses("logits has a stride of 26", [](Op& op) { op.logits.stride = 26; });
  refuses("the vocabulary of logits is 0", [](Op& op) { op.logits.columns = 0; });
  refuses("the vocabulary of logits is",
          [](Op& op) { op.logits.columns = op.logits.stride = ops::max_vocabulary + 1; });
  const auto refuses_setting = [&](const char* cause, Sampling sampling) {
    Op op = refuses.sound;
    op.sampling = sampling;
    test::check_throws<ArgumentError>([&] { ops::sample(op); }, {cause});
  };
  refuses_setting("the temperature is -1", {-1});
  refuses_setting("the temperature is nan", {NAN});
  refuses_setting("top-k is -1", {1, -1});
  refuses_setting("top-p is 1.5", {1, 0, 1.5F});
}
