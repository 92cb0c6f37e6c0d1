// What the operators on a paged cache share.
#pragma once

#include <climits>

#include "microgpt_cuda/core/paged_cache.hpp"
#include "microgpt_cuda/ops/context.cuh"

namespace microgpt::detail {

template <class T>
void check_cache(const Require& require, const PagedCache<T>& cache, MatrixView<const T> queries) {
  require.range("cache.head_size", cache.head_size, 1, INT_MAX);
  require.range("cache.heads", cache.heads, 1, INT_MAX / cache.head_size);
  require.range("cache.page_size", cache.page_size, 1, INT_MAX / (cache.heads * cache.head_size));
  const int page = cache.page_size * cache.heads * cache.head_size;
  require.shape("cache.keys", cache.keys, cache.keys.rows, page);
  require.shape("cache.values", cache.values, cache.keys.rows, page);
  require.sound("cache.table", cache.table);
  require.sound("queries", queries);
  require.that(queries.columns % cache.head_size == 0, "queries has ", queries.columns,
               " columns, which heads of ", cache.head_size, " do not divide");
}

template <class T>
void check_places(const Require& require, const PagedCache<T>& cache, int tokens, const int* positions,
                  const int* sequences) {
  require.pointer("positions", positions);
  require.that(sequences != nullptr || cache.table.rows == 1 || cache.table.rows == tokens,
               "sequences is null, but cache.table has ", cache.table.rows, " rows for ", tokens, " tokens");
}

template <class Op>
__device__ int sequence_of(const Op& op, int token) {
  return op.sequences != nullptr ? op.sequences[token] : min(token, op.cache.table.rows - 1);
}

}  // namespace microgpt::detail
