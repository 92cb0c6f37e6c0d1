#include "microgpt_cuda/ops/attention.cuh"

#include <numeric>

#include "support/operators.cuh"
#include "support/softmax.hpp"

using namespace microgpt;

namespace {

struct Case {
  int heads;
  int kv_heads;
  int head_size;
  /// For each sequence, the positions from `first` to before `second` attend.
  std::vector<std::pair<int, int>> stretches;
  bool as_runs = false;
  PageLayout layout = PageLayout::hnd;
  int page_size = 16;
  test::Placement placement = test::aligned_gaps;
  float offset = 0;       ///< added to every query and key element
  bool by_flash = false;  ///< as the drivers launch it: on the tensor cores, with a workspace
  int window = 0;

  int earliest(int position) const { return window == 0 ? 0 : std::max(0, position + 1 - window); }
};

/// Keys or values as plain arrays, and in scattered pages whose unused slots are NaN, as are the pages that
/// no token sees.
template <class T>
struct Stored {
  std::vector<std::vector<float>> plain;  // for each sequence, [positions, kv_heads, head_size]
  std::vector<T> pages;

  Stored(const Case& c, const std::vector<int>& table, int columns, unsigned seed, float offset)
      : pages(table.size() * c.page_size * c.kv_heads * c.head_size, from_float<T>(NAN)) {
    const int width = c.kv_heads * c.head_size;
    for (std::size_t sequence = 0; sequence < c.stretches.size(); ++sequence) {
      auto& values =
          plain.emplace_back(test::random_values(c.stretches[sequence].second * width, seed + sequence));
      for (int i = 0; i < static_cast<int>(values.size()); ++i) {
        values[i] = rounded_to<T>(values[i] + offset);
        if (i / width / c.page_size < c.earliest(c.stretches[sequence].first) / c.page_size) continue;
        const int slot = i / width % c.page_size;
        const int head = i % width / c.head_size;
        const int row = c.layout == PageLayout::nhd ? slot * c.kv_heads + head : head * c.page_size + slot;
        const int page = table[sequence * columns + i / width / c.page_size];
        pages[page * c.page_size * width + row * c.head_size + i % c.head_size] = from_float<T>(values[i]);
      }
    }
  }
};

/// One head's result in float64. The tensor cores take the probabilities as `T`s.
template <class T>
void append_expected(std::vector<test::Expected>& expected, const Case& c, const float* query,
                     const float* keys, const float* values, int length, double scale) {
  const int width = c.kv_heads * c.head_size;
  std::vector<double> scores(length);
  double largest = 0;
  for (int position = 0; position < length; ++position) {
    scores[position] = scale * std::inner_product(query, query + c.head_size, keys + position * width, 0.0,
                                                  std::plus<>(), std::multiplies<double>());
    largest = std::max(largest, std::abs(scores[position]));
  }
  const std::vector<double> weights = length > 0 ? test::softmax(scores) : scores;
  const bool rounds_weights = c.as_runs || c.by_flash;
  const double relative = (rounds_weights ? test::roundoff<T> : 0) + 0x1p-21 * (8 + largest);
  for (int i = 0; i < c.head_size; ++i) {
    test::Expected& element = expected.emplace_back();
    for (int position = 0; position < length; ++position) {
      element.value += weights[position] * values[position * width + i];
      element.error += (relative * weights[position] + (rounds_weights ? test::underflow<T> : 0)) *
                       std::abs(values[position * width + i]);
    }
  }
}

template <class T>
std::vector<T> check_attention(const Case& c) {
  CAPTURE(c.heads, c.kv_heads, c.head_size, c.as_runs, c.page_size, c.placement, c.stretches[0].second);
  std::vector<int> positions, sequences, starts{0};
  int context = 1;
  int longest = 0;
  for (std::size_t sequence = 0; sequence < c.stretches.size(); ++sequence) {
    const auto [first, end] = c.stretches[sequence];
    for (int position = first; position < end; ++position) positions.push_back(position);
    sequences.resize(positions.size(), static_cast<int>(sequence));
    starts.push_back(static_cast<int>(positions.size()));
    context = std::max(context, end);
    longest = std::max(longest, end - first);
  }
  const auto count = static_cast<int>(c.stretches.size());
  const int columns = pieces(context, c.page_size);
  std::vector<int> table(count * columns);
  std::iota(table.begin(), table.end(), 0);
  std::shuffle(table.begin(), table.end(), std::mt19937(count));
  const Stored<T> keys(c, table, columns, 100, c.offset), values(c, table, columns, 200, 0);
  const auto tokens = static_cast<int>(positions.size());
  const int width = c.heads * c.head_size;
  auto queries = test::random_values(tokens * width, 1, 2);
  for (float& query : queries) query = rounded_to<T>(query + c.offset);
  const float scale = c.offset > 0 ? 1 : 1 / std::sqrt(static_cast<float>(c.head_size));

  std::vector<test::Expected> expected;
  for (int i = 0; i < tokens * c.heads; ++i) {
    const int start = i % c.heads / (c.heads / c.kv_heads) * c.head_size;
    const int sequence = sequences[i / c.heads];
    const int earliest = c.earliest(positions[i / c.heads]);
    const int length = positions[i / c.heads] + 1 - earliest;
    const int first = length > 0 ? earliest * c.kv_heads * c.head_size + start : 0;
    append_expected<T>(expected, c, &queries[i * c.head_size], keys.plain[sequence].data() + first,
                       values.plain[sequence].data() + first, length, scale);
  }

  const int page = c.page_size * c.kv_heads * c.head_size;
  const test::GuardedArray<T> in(test::narrowed<T>(queries), tokens, width, c.placement),
      out(tokens, width, c.placement);
  const test::GuardedArray<T> key_pages(keys.pages, count * columns, page, c.placement),
      value_pages(values.pages, count * columns, page, c.placement);
  const test::GuardedArray<int> pages(table, count, columns, test::odd_gaps), places(positions),
      owners(sequences), firsts(starts);
  const ops::Attention<T> op{
      out.view(),
      in.view(),
      {key_pages.view(), value_pages.view(), pages.view(), c.page_size, c.kv_heads, c.head_size, c.layout},
      scale,
      context,
      places.data(),
      owners.data(),
      c.as_runs ? ops::Runs{firsts.data(), count, longest} : ops::Runs{},
      c.window};
  const bool by_flash = c.by_flash && detail::suits_tensor_cores(op);
  const auto run = [&](const ops::Context& queue) {
    by_flash ? detail::launch_flash(op, queue, static_cast<float*>(queue.workspace.data))
             : ops::attention(op, queue);
  };
  test::run_both_ways(run, by_flash ? detail::flash_workspace_bytes(c.head_size) : workspace_bytes(op), out);
  test::check_rounded(out.read(), expected);
  return out.read();
}

}  // namespace

TEMPLATE_TEST_CASE("single tokens attend as in float64, with a long context split across blocks", "", float,
                   Half, BFloat16) {
  const int head_size = GENERATE(5, 64, 80, 256);
  const int length = test::effort(head_size == 64 ? 290 : 40, 2100);
  check_attention<TestType>({test::effort(2, 8),
                             test::effort(1, 4),
                             head_size,
                             {{length - 1, length}, {0, 1}, {-1, 0}, {16, 17}},
                             false,
                             head_size == 64 ? PageLayout::hnd : PageLayout::nhd,
                             head_size == 5 ? 3 : 16,
                             head_size == 80 ? test::unaligned : test::aligned_gaps});
}

TEMPLATE_TEST_CASE("runs of tokens attend causally as in float64", "", Half, BFloat16) {
  const int head_size = GENERATE(8, 64, 72, 128);
  const int length = test::effort(37, 333);
  check_attention<TestType>({test::effort(2, 6),
                             2,
                             head_size,
                             {{0, length}, {0, 1}, {length - 20, length - 1}},
                             true,
                             head_size == 72 ? PageLayout::nhd : PageLayout::hnd,
                             head_size == 8 ? 32 : 16});
}

TEST_CASE("a short run after a long context attends as in float64, shared among warps or among blocks") {
  const int length = test::effort(275, 2100);
  Case turn{1, 1, GENERATE(40, 64, 128), {{length - 20, length}, {0, 3}}, true};
  turn.by_flash = GENERATE(false, true);
  check_attention<Half>(turn);
}

TEST_CASE("single tokens attend as in float64 on the tensor cores, with the heads of a KV head as one tile") {
  const auto [heads, kv_heads, head_size] =
      GENERATE(std::tuple{2, 2, 64}, std::tuple{6, 2, 128}, std::tuple{18, 1, 24});
  const int length = test::effort(270, 1500);
  Case many{heads, kv_heads, head_size, {{-1, 0}, {length - 1, length}}};
  many.by_flash = true;
  const int more = GENERATE(0, test::effort(9, 400));  // few are shared among blocks, and many fill the GPU
  for (int i = 0; i < more; ++i) many.stretches.emplace_back(i * 3 % 40, i * 3 % 40 + 1);
  check_attention<Half>(many);
}

TEMPLATE_TEST_CASE("long runs over a cached prefix attend as in float64, with or without a window", "", Half,
                   BFloat16) {
  const auto [head_size, window] =
      GENERATE(std::pair{64, 0}, std::pair{72, 100}, std::pair{128, 0}, std::pair{136, 1},
               std::pair{256, test::effort(70, 512)}, std::pair{256, 0});
  // The stand-in is slow, and takes each head size with a window that keeps its work short.
  const int end = test::effort(260, 900);
  Case prompt{test::effort(1, 12),
              test::effort(1, 3),
              head_size,
              {{end - test::effort(head_size <= 128 ? 130 : 66, 777), end}, {0, 1}},
              true,
              head_size == 72 ? PageLayout::nhd : PageLayout::hnd,
              head_size == 72 ? 32 : 16};
  prompt.window = window == 0 ? test::effort(90, 0) : window;
  check_attention<TestType>(prompt);
}

TEST_CASE("a long run from position 0 attends as in float64") {
  const int length = test::effort(257, 1100);
  check_attention<Half>(
      {GENERATE(test::effort(1, 8), test::effort(2, 16)),  // fewer blocks than an H100 has room for, and more
       1,
       GENERATE(8, test::effort(16, 128), test::effort(24, 200)),
       {{0, length}},
       true});
}

TEST_CASE("blocks share a long context for a run of a large head, or for one too short to fill the GPU") {
  const auto [head_size, tokens] = GENERATE(std::pair{136, 17}, std::pair{8, test::effort(128, 150)},
                                            std::pair{test::effort(16, 128), test::effort(128, 150)});
  const int end = test::effort(520, 3000);
  Case turn{test::effort(1, 12), 1, head_size, {{end - tokens, end}}, true};
  turn.by_flash = true;
  turn.window = GENERATE(0, test::effort(512, 1100));
  if (MICROGPT_REAL_GPU) turn.stretches.emplace_back(0, 3);  // whose later shares have nothing to do
  check_attention<Half>(turn);
}

#if !MICROGPT_REAL_GPU  // only the stand-in can have less
TEST_CASE("long runs attend as in float64 with the shared memory of sm_75, and with that of sm_86") {
  const auto [kilobytes, head_size] = GENERATE(std::pair{64, 72}, std::pair{64, 136}, std::pair{99, 136});
  Case prompt{2, 1, head_size, {{head_size <= 128 ? 129 : 240, 257}}, true};
  prompt.by_flash = true;
  prompt.window = 20;
  simt::faults.shared_bytes = kilobytes * 1024;
  CHECK_NOTHROW(check_attention<Half>(prompt));
  simt::faults = {};
}
#endif

TEST_CASE("a window hides the same positions from single tokens and from short runs") {
  const int window = GENERATE(1, 21, 270);
  const int end = test::effort(300, 1500);
  Case single{2, 1, test::effort(16, 128), {{end - 1, end}, {-1, 0}, {20, 21}, {21, 22}}};
  Case runs{1, 1, 40, {{end - 19, end}, {0, 23}}, true};
  single.window = runs.window = window;
  check_attention<float>(single);
  for (const bool by_flash : {false, true}) {
    single.by_flash = runs.by_flash = by_flash;
    check_attention<Half>(single);
    check_attention<Half>(runs);
  }
}

TEST_CASE("runs that the tensor cores cannot take attend as in float64 too") {
  const int length = test::effort(19, 300);
  check_attention<float>({2, 1, 16, {{0, length}}, true});
  check_attention<Half>({2, 1, 12, {{0, length}}, true});
  check_attention<Half>({1, 1, 16, {{0, length}}, true, PageLayout::hnd, 8});
  check_attention<Half>({1, 1, 16, {{0, length}}, true, PageLayout::hnd, 16, test::unaligned});
}

TEST_CASE("scores beyond the range of f16 do not overflow") {
  check_attention<Half>({1, 1, 64, {{0, 5}}, GENERATE(false, true), PageLayout::hnd, 16, test::aligned, 40});
}

TEST_CASE("a token's attention does not depend on the others' contexts") {
  const int length = GENERATE(7, 200);
  const auto alone = check_attention<Half>({1, 1, 64, {{length - 1, length}}});
  auto together = check_attention<Half>({1, 1, 64, {{length - 1, length}, {299, 300}}});
  together.resize(alone.size());
  CHECK(test::same_bits(alone, together));
}

TEST_CASE("attention names the argument that it cannot take") {
  const Buffer<float> memory(4096);
  const Buffer<int> numbers(4);
  float* const data = memory.data();
  const test::Refusals<ops::Attention<float>> refuses{
      "attention",
      {{data, 1, 16},
       {data, 1, 16},
       {{data, 1, 128}, {data, 1, 128}, {numbers.data(), 1, 1}, 16, 2, 4},
       1,
       300,
       numbers.data()},
      ops::attention<float>};
  using Op = ops::Attention<float>;
  refuses("queries has 3 heads", [](Op& op) { op.queries.columns = op.out.columns = 12; });
  refuses("out has shape [2, 16]", [](Op& op) { op.out.rows = 2; });
  refuses("window is -1", [](Op& op) { op.window = -1; });
  refuses("context is 0", [](Op& op) { op.context = 0; });
  refuses("cache.head_size is 264", [&](Op& op) {
    op = {{data, 1, 264}, {data, 1, 264}, {{data, 1, 264}, {data, 1, 264}, {}, 1, 1, 264}};
  });
  refuses("runs.count is 0", [](Op& op) { op.runs.starts = op.positions; });
  refuses("positions is null", [](Op& op) {
    op.context = 1;
    op.positions = nullptr;
  });
  refuses.bad_workspaces(workspace_bytes(refuses.sound));
}
