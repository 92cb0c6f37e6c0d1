// ops::rope_append, beside RoPE and then a separate append.
#include <numeric>

#include "contest.cuh"
#include "microgpt_cuda/ops/rope_append.cuh"

namespace bench {
namespace {

using Op = ops::RopeAppend<Half>;

/// A thread for each pair of the queries and the keys.
__global__ void plain_rope(Op op, MatrixView<Half> rotated_keys) {
  const int pairs = op.rope.pairs;
  const int token_pairs = (op.queries.columns + op.keys.columns) / 2;
  const int token = static_cast<int>(grid_thread()) / token_pairs;
  const int place = static_cast<int>(grid_thread()) % token_pairs;
  if (token >= op.queries.rows) return;
  const int first = place / pairs * op.cache.head_size + place % pairs;
  const int key = first - op.queries.columns;
  const Half* from = key < 0 ? op.queries.row(token) + first : op.keys.row(token) + key;
  Half* to = key < 0 ? op.rotated_queries.row(token) + first : rotated_keys.row(token) + key;
  const float angle = static_cast<float>(op.positions[token]) * op.rope.frequencies[place % pairs];
  const float a = to_float(from[0]);
  const float b = to_float(from[pairs]);
  float sine = 0;
  float cosine = 0;
  sincosf(angle, &sine, &cosine);
  to[0] = from_float<Half>(a * cosine - b * sine);
  to[pairs] = from_float<Half>(b * cosine + a * sine);
}

/// A thread for each element of the keys.
__global__ void plain_append(Op op, MatrixView<Half> rotated_keys) {
  const int token = static_cast<int>(grid_thread()) / op.keys.columns;
  const int i = static_cast<int>(grid_thread()) % op.keys.columns;
  if (token >= op.keys.rows) return;
  const int position = op.positions[token];
  const int page = op.cache.page(op.sequences[token], position);
  const int offset = op.cache.offset(position, i / op.cache.head_size) + i % op.cache.head_size;
  op.cache.keys.row(page)[offset] = rotated_keys.row(token)[i];
  op.cache.values.row(page)[offset] = op.values.row(token)[i];
}

/// Where the tokens go. Only the pages that they reach exist, in a random order.
struct Paging {
  std::vector<int> positions;
  std::vector<int> sequences;
  std::vector<int> table;
  int table_columns;
  int pages = 0;

  explicit Paging(const RopeShape& shape) {
    const int run = shape.tokens / shape.sequences;
    for (int token = 0; token < shape.tokens; ++token) {
      positions.push_back(shape.first_position + token % run);
      sequences.push_back(token / run);
    }
    table_columns = pieces(shape.first_position + run, shape.page_size);
    const int first_column = shape.first_position / shape.page_size;
    std::vector<int> order(shape.sequences * (table_columns - first_column));
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), std::random_device{});
    for (int i = 0; i < shape.sequences * table_columns; ++i) {
      table.push_back(i % table_columns < first_column ? -1 : order[pages++]);
    }
  }
};

std::vector<double> rotated(std::vector<double> heads, int position, const std::vector<float>& frequencies) {
  const std::size_t pairs = frequencies.size();
  for (std::size_t head = 0; head < heads.size(); head += 2 * pairs) {
    for (std::size_t i = 0; i < pairs; ++i) {
      const double angle = static_cast<float>(position) * frequencies[i];  // an fp32 product, by contract
      const double a = heads[head + i];
      const double b = heads[head + i + pairs];
      heads[head + i] = a * std::cos(angle) - b * std::sin(angle);
      heads[head + i + pairs] = b * std::cos(angle) + a * std::sin(angle);
    }
  }
  return heads;
}

/// A token's heads in the checked set of `cache`.
std::vector<double> cached(const Sets<Half>& cache, const RopeShape& shape, const Paging& paging, int token) {
  const int position = paging.positions[token];
  const int slot = position % shape.page_size;
  const std::vector<double> page =
      cache.row(paging.table[paging.sequences[token] * paging.table_columns + position / shape.page_size]);
  std::vector<double> heads;
  for (int head = 0; head < shape.kv_heads; ++head) {
    const int place =
        shape.layout == PageLayout::nhd ? slot * shape.kv_heads + head : head * shape.page_size + slot;
    const auto first = page.begin() + place * shape.head_size;
    heads.insert(heads.end(), first, first + shape.head_size);
  }
  return heads;
}

}  // namespace

OperatorTimes measure(const RopeShape& shape) {
  const int tokens = shape.tokens;
  const int query_width = shape.query_heads * shape.head_size;
  const int kv_width = shape.kv_heads * shape.head_size;
  const std::size_t input_bytes = sizeof(Half) * tokens * (query_width + 2 * kv_width);
  const int sets = sets_for(input_bytes);
  const Paging paging(shape);
  const int pairs = shape.head_size / 2;
  std::vector<float> frequencies(pairs);
  for (int i = 0; i < pairs; ++i) frequencies[i] = static_cast<float>(std::pow(1e4, -1.0 * i / pairs));

  const Sets<Half> queries(sets, tokens, query_width, Normal<Half>{});
  const Sets<Half> keys(sets, tokens, kv_width, Normal<Half>{});
  const Sets<Half> values(sets, tokens, kv_width, Normal<Half>{});
  const Sets<Half> rotated_queries(sets, tokens, query_width);
  const Sets<Half> key_pages(sets, paging.pages, shape.page_size * kv_width);
  const Sets<Half> value_pages(sets, paging.pages, shape.page_size * kv_width);
  const Buffer<float> gpu_frequencies = upload(frequencies);
  const Buffer<int> positions = upload(paging.positions);
  const Buffer<int> sequences = upload(paging.sequences);
  const Buffer<int> table = upload(paging.table);
  const auto op = [&](int set) {
    const PagedCache<Half> cache{
        key_pages[set],  value_pages[set], {table.data(), shape.sequences, paging.table_columns},
        shape.page_size, shape.kv_heads,   shape.head_size,
        shape.layout};
    return Op{rotated_queries[set], queries[set],    keys[set],
              values[set],          cache,           {gpu_frequencies.data(), pairs},
              positions.data(),     sequences.data()};
  };

  const auto poison = [&] {
    for (const Sets<Half>* output : {&rotated_queries, &key_pages, &value_pages}) output->poison();
  };
  const auto check_tokens = [&] {
    for (const int token : spread_over(tokens, 12)) {
      const int position = paging.positions[token];
      expect_close<Half>("rotated_queries", token, rotated_queries.row(token),
                         rotated(queries.row(token), position, frequencies));
      expect_close<Half>("cache.keys", token, cached(key_pages, shape, paging, token),
                         rotated(keys.row(token), position, frequencies));
      expect_close<Half>("cache.values", token, cached(value_pages, shape, paging, token), values.row(token));
    }
  };
  const Trial trial{sets, poison, check_tokens};
  OperatorTimes times = time_operator(trial, 2 * input_bytes, 0, [&](int set, const ops::Context& context) {
    ops::rope_append(op(set), context);
  });
  const Sets<Half> rotated_keys(1, tokens, kv_width);
  const Call plain = [&](int set, cudaStream_t stream) {
    launch(plain_rope, thread_for_each(tokens * (query_width + kv_width) / 2, stream), op(set),
           rotated_keys[0]);
    launch(plain_append, thread_for_each(tokens * kv_width, stream), op(set), rotated_keys[0]);
  };
  times.peers.push_back(time_peer(trial, "plain", {plain}));
  return times;
}

}  // namespace bench
