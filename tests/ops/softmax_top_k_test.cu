#include "microgpt_cuda/ops/softmax_top_k.cuh"

#include "support/operators.cuh"
#include "support/references.hpp"

using namespace microgpt;

namespace {

using LogitRow = std::vector<float>;

/// Runs the `kinds` of row, once each or over and over until they fill the GPU. Returns whether blocks shared
/// them.
template <class T>
bool check_top_k(const std::vector<LogitRow>& kinds, int k, test::Placement placement = test::unaligned,
                 bool fill_the_gpu = false) {
  const auto vocabulary = static_cast<int>(kinds[0].size());
  auto rows = static_cast<int>(kinds.size());
  if (fill_the_gpu) {
    const T unread{};
    rows = std::max(rows, test::rows_that_fill_the_gpu(
                              ops::SoftmaxTopK<T>{{nullptr, 0, k}, {}, {&unread, 0, vocabulary}}));
  }
  CAPTURE(rows, vocabulary, k, placement);
  std::vector<T> values;
  test::BestTokens expected;
  for (const LogitRow& kind : kinds) {
    const auto row = test::narrowed<T>(kind);
    values.insert(values.end(), row.begin(), row.end());
    expected.add(test::widened(row).data(), vocabulary, k);
  }
  const auto repeat = [&](auto& all, std::size_t width) {
    all.resize(rows * width);
    for (std::size_t i = kinds.size() * width; i < all.size(); ++i) all[i] = all[i - kinds.size() * width];
  };
  repeat(values, vocabulary);
  repeat(expected.ids, k);
  repeat(expected.probabilities, k);

  const test::GuardedArray<T> logits(values, rows, vocabulary, placement);
  const test::GuardedArray<int> ids(rows, k, placement);
  const test::Guarded probabilities(rows, k, placement);
  const ops::SoftmaxTopK<T> op{ids.view(), probabilities.view(), logits.view()};
  test::run_both_ways([&](const ops::Context& context) { ops::softmax_top_k(op, context); },
                      workspace_bytes(op), ids, probabilities);
  test::check_close(ids.read(), expected.ids, 0);
  test::check_rounded(probabilities.read(), expected.probabilities);
  return workspace_bytes(op) > 0;
}

/// Once with several blocks for each row, and once with one.
template <class T>
void check_top_k_on_both_paths(const std::vector<LogitRow>& kinds, int k) {
  for (const LogitRow& kind : kinds) CHECK(check_top_k<T>({kind}, k));
  CHECK_FALSE(check_top_k<T>(kinds, k, test::odd_gaps, true));
}

/// More than one block takes at a time.
int long_row() {
  return test::first_shared_size(test::effort(8300, 20011), [](int vocabulary) {
    const float unread = 0;
    return workspace_bytes(
        ops::SoftmaxTopK<float>{{nullptr, 1, block::max_top_k}, {}, {&unread, 1, vocabulary}});
  });
}

template <class Logit>
LogitRow row_of(int vocabulary, Logit logit) {
  LogitRow row(vocabulary);
  for (int id = 0; id < vocabulary; ++id) row[id] = static_cast<float>(logit(id));
  return row;
}

LogitRow with_logit(LogitRow row, const std::vector<int>& ids, float logit) {
  for (const int id : ids) row.at(id) = logit;
  return row;
}

}  // namespace

TEMPLATE_TEST_CASE("softmax_top_k matches float64 on short rows, up to k = V", "", float, Half, BFloat16) {
  for (const auto& [vocabulary, k] :
       std::vector<std::pair<int, int>>{{1, 1}, {27, 1}, {27, 27}, {256, 256}, {257, 256}, {1000, 65}}) {
    check_top_k<TestType>({test::random_values(vocabulary, 1, 3), test::random_values(vocabulary, 2)}, k,
                          k % 2 == 0 ? test::aligned_gaps : test::unaligned);
  }
}

TEMPLATE_TEST_CASE("softmax_top_k matches float64 where blocks share a row", "", float, Half, BFloat16) {
  const int k = GENERATE(1, 50, 256);
  CHECK(check_top_k<TestType>({test::random_values(50257, 1, 3)}, k, test::aligned));
  if (!test::is_thorough()) return;
  for (const int vocabulary : {long_row(), 50257, 262144, ops::max_vocabulary})
    CHECK(check_top_k<TestType>({test::random_values(vocabulary, 2, 3), test::random_values(vocabulary, 3)},
                                k));
}

TEST_CASE("softmax_top_k matches float64 where each block takes many chunks") {
  const int k = GENERATE(10, 200);
  const int vocabulary = test::effort(30011, 131072);
  std::vector<LogitRow> rows(test::effort(3, 70));
  for (std::size_t row = 0; row < rows.size(); ++row) rows[row] = test::random_values(vocabulary, row, 3);
  check_top_k<float>(rows, k);
  check_top_k_on_both_paths<BFloat16>(
      {test::random_values(long_row(), 1, 3), test::random_values(long_row(), 2)}, k);
}

TEST_CASE("softmax_top_k orders rows that only rise or only fall") {
  check_top_k_on_both_paths<float>({row_of(long_row(), [](int id) { return id / 512.; }),
                                    row_of(long_row(), [](int id) { return -id / 512.; })},
                                   GENERATE(3, 256));
}

TEST_CASE("softmax_top_k puts the lower id first on a tie") {
  const LogitRow noise = test::random_values(long_row(), 1);
  check_top_k_on_both_paths<Half>(
      {LogitRow(long_row(), 2.5F), row_of(long_row(), [&](int id) { return std::round(noise[id]); }),
       row_of(long_row(), [](int id) { return id % 3 == 0 ? -0. : 0.; }),
       row_of(long_row(), [](int id) { return id % 250 == 0 ? 1. : 0.; })},
      GENERATE(1, 63, 64, 256));
}

TEST_CASE("softmax_top_k lists masked tokens last, with no probability") {
  const LogitRow masked(long_row(), -HUGE_VALF);
  check_top_k_on_both_paths<BFloat16>(
      {with_logit(masked, {long_row() - 1}, -7), with_logit(with_logit(masked, {5, 4100}, 1), {8200}, 2)},
      GENERATE(5, 256));
}

TEST_CASE("infinite logits share all the probability, and finite ones do not overflow") {
  const LogitRow noise = test::random_values(long_row(), 1);
  check_top_k_on_both_paths<float>(
      {with_logit(noise, {4500}, HUGE_VALF), with_logit(noise, {0, 77, long_row() - 1}, HUGE_VALF),
       with_logit(with_logit(noise, {9, 8200}, FLT_MAX), {1}, -FLT_MAX),
       row_of(long_row(), [&](int id) { return noise[id] - 1e4F; })},
      4);
}

TEST_CASE("a row with a NaN or with only minus infinity fails alone in softmax_top_k") {
  const int vocabulary = GENERATE(27, long_row());
  const LogitRow noise = test::random_values(vocabulary, 1);
  const std::vector<LogitRow> kinds{with_logit(noise, {0}, NAN),
                                    with_logit(noise, {vocabulary - 1}, -NAN),
                                    noise,
                                    LogitRow(vocabulary, NAN),
                                    LogitRow(vocabulary, -HUGE_VALF),
                                    with_logit(with_logit(noise, {3}, HUGE_VALF), {20}, NAN)};
  check_top_k<float>(kinds, 3);
  check_top_k<Half>(kinds, 3, test::aligned, true);
}

TEST_CASE("softmax_top_k repeats bit for bit") {
  const int vocabulary = test::effort(8300, 131072);
  const test::Guarded logits(test::random_values(vocabulary, 1)), probabilities(50);
  const test::GuardedArray<int> ids(50);
  const ops::SoftmaxTopK<float> op{ids.view(), probabilities.view(), logits.view()};
  const Buffer<char> workspace(workspace_bytes(op));  // each run finds what the last one left
  const auto run = [&](bool overlap) {
    ops::softmax_top_k(op, {nullptr, {workspace.data(), workspace.size()}, overlap});
    return std::pair{ids.read(), probabilities.read()};
  };
  const auto first = run(false);
  for (int repeat = 0; repeat < test::effort(2, 100); ++repeat) CHECK(run(true) == first);
}

TEST_CASE("a row's probabilities have the same bits in any batch of up to 16") {
  const int vocabulary = test::effort(16500, 262144);
  const test::Guarded logits(test::random_values(16 * vocabulary, 1), 16, vocabulary, test::aligned);
  const auto first_row = [&](int rows) {
    const test::GuardedArray<int> ids(rows, 5, test::aligned);
    const test::Guarded probabilities(rows, 5, test::aligned);
    const ops::SoftmaxTopK<float> op{ids.view(), probabilities.view(), {logits.data(), rows, vocabulary}};
    const Buffer<char> workspace(workspace_bytes(op));
    ops::softmax_top_k(op, {nullptr, {workspace.data(), workspace.size()}});
    std::vector<float> values = probabilities.read();
    values.resize(5);
    return std::pair{values, workspace.size() / rows};  // other shares can give the same bits by luck
  };
  const auto alone = first_row(1);
  for (const int rows : {3, 16}) CHECK(first_row(rows) == alone);
}

TEST_CASE("softmax_top_k does nothing with no rows") {
  const ops::SoftmaxTopK<float> op{{nullptr, 0, 5}, {nullptr, 0, 5}, {nullptr, 0, 50257}};
  CHECK(workspace_bytes(op) == 0);
  test::run_both_ways([&](const ops::Context& context) { ops::softmax_top_k(op, context); }, 0);
}

TEST_CASE("softmax_top_k names the argument that it refuses") {
  using Op = ops::SoftmaxTopK<float>;
  const test::Guarded logits(2, 50257, test::aligned), probabilities(2, 5, test::aligned);
  const test::GuardedArray<int> ids(2, 5, test::aligned);
  const test::Refusals<Op> refuses{
      "softmax_top_k", {ids.view(), probabilities.view(), logits.view()}, ops::softmax_top_k};
  refuses("logits is null", [](Op& op) { op.logits.data = nullptr; });
  refuses("logits has the negative shape", [](Op& op) { op.logits.rows = -1; });
  refuses("logits has a stride of 27", [](Op& op) { op.logits.stride = 27; });
  refuses("the vocabulary of logits is 0", [](Op& op) { op.logits.columns = 0; });
  refuses("the vocabulary of logits is",
          [](Op& op) { op.logits.columns = op.logits.stride = ops::max_vocabulary + 1; });
  refuses("k, the number of columns of ids, is 0", [](Op& op) { op.ids.columns = 0; });
  refuses("k, the number of columns of ids, is 257", [](Op& op) { op.ids.columns = 257; });
  refuses("k, the number of columns of ids, is 5", [](Op& op) { op.logits.columns = 4; });
  refuses("ids has shape [1, 5]", [](Op& op) { op.ids.rows = 1; });
  refuses("ids is null", [](Op& op) { op.ids.data = nullptr; });
  refuses("probabilities has shape [2, 4]", [](Op& op) { op.probabilities.columns = 4; });
  refuses("probabilities is null", [](Op& op) { op.probabilities.data = nullptr; });
  refuses.bad_workspaces(workspace_bytes(refuses.sound));
}
