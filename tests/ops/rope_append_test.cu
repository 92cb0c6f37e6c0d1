#include "microgpt_cuda/ops/rope_append.cuh"

#include <numeric>

#include "support/operators.cuh"
#include "support/references.hpp"

using namespace microgpt;

namespace {

constexpr float epsilon = 0.1F;  // large enough to show

struct RopeCase {
  PageLayout layout;
  Pairing pairing;
  int head_size = 16, pairs = 8;
  test::Placement placement = test::aligned;
  int query_heads = 6, heads = 2;
  int page_size = 3, pages = 7;
  bool in_place = false;
  std::vector<std::vector<int>> table = {{5, 0, 3}, {2, 6, 1}};
  std::vector<int> positions = {0, 8, 4, 2, 3};
  std::vector<int> sequences = {0, 1, 0, 1, 1};
  std::vector<int> token_pages = {5, 1, 0, 2, 6};  // where each token must land, or -1 for nowhere
  bool normed = false;
  float amplitude = 1;
};

/// What some `heads` become, with `gain` if they are normed.
template <class T>
std::vector<test::Expected> expected_heads(const RopeCase& c, std::vector<float> heads,
                                           const std::vector<T>& gain, int position,
                                           const std::vector<float>& frequencies) {
  for (auto head = heads.begin(); c.normed && head != heads.end(); head += c.head_size) {
    const double squares = std::inner_product(head, head + c.head_size, head, 0.0);
    for (int i = 0; i < c.head_size; ++i)
      head[i] = static_cast<float>(head[i] * to_float(gain[i]) / std::sqrt(squares / c.head_size + epsilon));
  }
  std::vector<test::Expected> expected = test::rotated(heads, c.head_size, position, frequencies, c.pairing);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const bool turns = static_cast<int>(i % c.head_size) < 2 * c.pairs;
    // A norm's result is rounded before it turns. The error so far is 2^-20 of the pair's magnitudes.
    const double magnitudes = turns ? 0x1p20 * expected[i].error : std::abs(heads[i]);
    if (c.normed) expected[i].error += (test::roundoff<T> + 0x1p-20) * magnitudes;
    if (turns) expected[i] = {c.amplitude * expected[i].value, c.amplitude * expected[i].error};
  }
  return expected;
}

/// The elements of the cache [pages, keys and then values] that hold one token's keys.
std::vector<int> slot_elements(const RopeCase& c, int page, int position) {
  const int slot = position % c.page_size;
  std::vector<int> places;
  for (int head = 0; head < c.heads; ++head) {
    const int vector = c.layout == PageLayout::nhd ? slot * c.heads + head : head * c.page_size + slot;
    for (int i = 0; i < c.head_size; ++i)
      places.push_back((2 * page * c.page_size * c.heads + vector) * c.head_size + i);
  }
  return places;
}

template <class T>
void check_rope_append(const RopeCase& c) {
  CAPTURE(c.layout, c.pairing, c.head_size, c.pairs, c.placement, c.in_place, c.positions);
  const auto tokens = static_cast<int>(c.positions.size());
  const int query_width = c.query_heads * c.head_size;
  const int width = c.heads * c.head_size;
  const int fused = query_width + 2 * width;
  const int page = c.page_size * width;
  std::vector<float> frequencies(c.pairs);
  for (int i = 0; i < c.pairs; ++i) frequencies[i] = std::pow(10000.F, -static_cast<float>(i) / c.pairs);
  std::vector<int> entries;
  for (const auto& row : c.table) entries.insert(entries.end(), row.begin(), row.end());
  const auto qkv = test::random_elements<T>(tokens * fused, 1);
  const auto old_cache = test::random_elements<T>(c.pages * 2 * page, 2);

  const test::GuardedArray<T> input(qkv, tokens, fused, c.placement), out(tokens, query_width, c.placement);
  const test::GuardedArray<T> cache(old_cache, c.pages, 2 * page, c.placement);
  const test::GuardedArray<int> table(entries, static_cast<int>(c.table.size()),
                                      static_cast<int>(c.table[0].size()), c.placement);
  const test::GuardedArray<int> positions(c.positions), sequences(c.sequences);
  const test::Guarded turns(frequencies, c.placement);
  const auto query_gain = test::random_elements<T>(c.head_size, 3);
  const auto key_gain = test::random_elements<T>(c.head_size, 4);
  const test::GuardedArray<T> query_gains(query_gain, c.placement), key_gains(key_gain, c.placement);
  const auto columns = [](const test::GuardedArray<T>& all, int first, int count) {
    return MatrixView<T>{all.data() + first, all.view().rows, count, all.view().stride};
  };
  ops::HeadNorms<T> norms;
  if (c.normed) norms = {query_gains.data(), key_gains.data(), epsilon};
  const ops::RopeAppend<T> op{columns(c.in_place ? input : out, 0, query_width),
                              columns(input, 0, query_width),
                              columns(input, query_width, width),
                              columns(input, query_width + width, width),
                              {columns(cache, 0, page), columns(cache, page, page), table.view(), c.page_size,
                               c.heads, c.head_size, c.layout},
                              {c.pairs == 0 ? nullptr : turns.data(), c.pairs, c.pairing, c.amplitude},
                              positions.data(),
                              c.sequences.empty() ? nullptr : sequences.data(),
                              norms};
  test::run_both_ways([&](const ops::Context& context) { ops::rope_append(op, context); }, 0, input, out,
                      cache);

  const auto queries = (c.in_place ? input : out).read();
  const auto new_cache = cache.read();
  auto expected_cache = old_cache;
  for (int token = 0; token < tokens; ++token) {
    CAPTURE(token);
    const auto rotated = [&](int first, int count) {
      const T* from = qkv.data() + token * fused + first;
      return expected_heads(c, test::widened<T>({from, from + count}), first == 0 ? query_gain : key_gain,
                            c.positions[token], frequencies);
    };
    const T* found = queries.data() + token * (c.in_place ? fused : query_width);
    test::check_rounded<T>({found, found + query_width}, rotated(0, query_width));
    if (c.token_pages[token] < 0) continue;
    std::vector<T> keys;
    const T* value = qkv.data() + token * fused + query_width + width;
    for (const int place : slot_elements(c, c.token_pages[token], c.positions[token])) {
      keys.push_back(expected_cache[place] = new_cache[place]);
      expected_cache[place + page] = *value++;
    }
    test::check_rounded(keys, rotated(query_width, width));
  }
  const bool values_are_copied_and_other_slots_untouched = test::same_bits(new_cache, expected_cache);
  CHECK(values_are_copied_and_other_slots_untouched);
}

RopeCase each_layout_and_pairing() {
  const PageLayout layout = GENERATE(PageLayout::nhd, PageLayout::hnd);
  return {layout, GENERATE(Pairing::half_split, Pairing::interleaved)};
}

}  // namespace

TEMPLATE_TEST_CASE("rope_append matches float64 for whole, partial and odd rotations", "", float, Half,
                   BFloat16) {
  RopeCase c = each_layout_and_pairing();
  for (const auto& [head_size, pairs] : std::vector<std::pair<int, int>>{
           {128, 64}, {64, 16}, {80, 10}, {4, 2}, {2, 1}, {27, 13}, {37, 5}, {24, 0}, {1, 0}}) {
    c.head_size = head_size;
    c.pairs = pairs;
    check_rope_append<TestType>(c);
  }
}

TEMPLATE_TEST_CASE("rope_append norms each query and key before it turns, and scales what turns", "", float,
                   Half, BFloat16) {
  RopeCase c = each_layout_and_pairing();
  c.normed = c.in_place = true;
  c.amplitude = 1.25F;
  for (const auto& [head_size, pairs] :
       std::vector<std::pair<int, int>>{{256, 128}, {80, 10}, {27, 13}, {24, 0}, {2, 1}}) {
    c.head_size = head_size;
    c.pairs = pairs;
    check_rope_append<TestType>(c);
  }
}

TEMPLATE_TEST_CASE("rope_append takes any alignment and stride, in place or not", "", float, Half, BFloat16) {
  RopeCase c = each_layout_and_pairing();
  c.head_size = 48;
  c.pairs = 16;
  for (const test::Placement placement : {test::unaligned, test::aligned_gaps, test::odd_gaps}) {
    c.placement = placement;
    for (const bool in_place : {false, true}) {
      c.in_place = in_place;
      check_rope_append<TestType>(c);
    }
  }
}

TEST_CASE("rope_append fills a prompt's pages, for any grouping of heads") {
  RopeCase c = each_layout_and_pairing();
  const int tokens = test::effort(18, 100);
  c.head_size = 128;
  c.pairs = 64;
  c.page_size = 16;
  c.table = {{6, 5, 4, 3, 2, 1, 0}};
  c.sequences = c.positions = c.token_pages = {};
  for (int token = 0; token < tokens; ++token) {
    c.positions.push_back(token);
    c.token_pages.push_back(6 - token / 16);
  }
  for (const auto& [query_heads, heads] :
       std::vector<std::pair<int, int>>{{test::effort(12, 32), test::effort(4, 8)}, {3, 3}, {5, 1}, {0, 1}}) {
    c.query_heads = query_heads;
    c.heads = heads;
    check_rope_append<Half>(c);
  }
}

TEST_CASE("rope_append stays accurate at large positions") {
  RopeCase c = each_layout_and_pairing();
  c.head_size = 64;
  c.pairs = 32;
  c.page_size = 16;
  c.positions = {4095, 131071, 1000003};
  c.token_pages = {3, 0, 6};
  c.sequences = {};  // each token has its own row
  c.table.assign(3, std::vector<int>(1 << 16, -1));
  for (int token = 0; token < 3; ++token) c.table[token][c.positions[token] / 16] = c.token_pages[token];
  check_rope_append<float>(c);
}

TEST_CASE("a token with no page leaves the cache as it is") {
  RopeCase c = each_layout_and_pairing();
  c.table = {{5, -1, 7}, {2, 6, 1}};
  c.positions = {-1, 3, 6, 9, 0, 0, 4};
  c.sequences = {1, 0, 0, 0, -1, 2, 1};
  c.token_pages = {-1, -1, -1, -1, -1, -1, 6};
  check_rope_append<BFloat16>(c);
  c.positions = c.sequences = c.token_pages = {};
  check_rope_append<BFloat16>(c);
}

TEST_CASE("rope_append names the argument that it refuses") {
  using Op = ops::RopeAppend<float>;
  const test::Guarded queries(3, 16, test::aligned), keys(3, 8, test::aligned), pages(2, 32, test::aligned),
      turns(2);
  const test::GuardedArray<int> table(2, 1, test::aligned), numbers(3);
  const Op sound{queries.view(),
                 queries.view(),
                 keys.view(),
                 keys.view(),
                 {pages.view(), pages.view(), table.view(), 4, 2, 4},
                 {turns.data(), 2},
                 numbers.data(),
                 numbers.data()};
  const test::Refusals<Op> refuses{"rope_append", sound, ops::rope_append};
  refuses("cache.head_size is 0", [](Op& op) { op.cache.head_size = 0; });
  refuses("cache.heads is 0", [](Op& op) { op.cache.heads = 0; });
  refuses("cache.heads is 1073741824", [](Op& op) { op.cache.heads = 1 << 30; });
  refuses("cache.page_size is 0", [](Op& op) { op.cache.page_size = 0; });
  refuses("cache.page_size is 1073741824", [](Op& op) { op.cache.page_size = 1 << 30; });
  refuses("cache.keys has shape [2, 31]", [](Op& op) { op.cache.keys.columns = 31; });
  refuses("cache.keys is null", [](Op& op) { op.cache.keys.data = nullptr; });
  refuses("cache.values has shape [1, 32]", [](Op& op) { op.cache.values.rows = 1; });
  refuses("cache.table is null", [](Op& op) { op.cache.table.data = nullptr; });
  refuses("queries is null", [](Op& op) { op.queries.data = nullptr; });
  refuses("queries has 15 columns", [](Op& op) { op.queries.columns = 15; });
  refuses("rotated_queries has shape [2, 16]", [](Op& op) { op.rotated_queries.rows = 2; });
  refuses("keys has shape [3, 4]", [](Op& op) { op.keys.columns = 4; });
  refuses("values has a stride of 7", [](Op& op) { op.values.stride = 7; });
  refuses("the width of queries, keys and values together",
          [](Op& op) { op.queries = op.rotated_queries = {op.rotated_queries.data, 3, 1 << 24}; });
  refuses("the number of tokens", [](Op& op) {
    op.queries = op.rotated_queries = {op.rotated_queries.data, 1 << 30, 1 << 20};
    op.keys.rows = op.values.rows = 1 << 30;
  });
  refuses("norms.key_gain is null", [](Op& op) { op.norms.query_gain = op.queries.data; });
  refuses("rope.pairs is 3", [](Op& op) { op.rope.pairs = 3; });
  refuses("rope.pairs is -1", [](Op& op) { op.rope.pairs = -1; });
  refuses("rope.frequencies is null", [](Op& op) { op.rope.frequencies = nullptr; });
  refuses("positions is null", [](Op& op) { op.positions = nullptr; });
  refuses("sequences is null", [](Op& op) { op.sequences = nullptr; });
}
