// ops::softmax_top_k, beside a softmax to a matrix of probabilities and then a top-k of that.
#include <set>

#include "logits.cuh"
#include "microgpt_cuda/ops/softmax_top_k.cuh"

namespace bench {
namespace {

/// Finds the k-th probability, gathers the tokens that reach it, and gives each its place by counting.
__global__ void __launch_bounds__(row_threads)
    plain_top_k(MatrixView<int> ids, MatrixView<float> best, MatrixView<float> probabilities) {
  RowScratch& scratch = *shared_memory<RowScratch>();
  const auto index = static_cast<int>(blockIdx.x);
  const float* row = probabilities.row(index);
  const int k = ids.columns;
  if (block::thread() == 0) scratch.kept_count = 0;
  const float lowest = kth_highest(row, probabilities.columns, k);
  for (int ties = 0; ties < 2; ++ties) {  // which fill the places that the others leave
    for_each_token(probabilities.columns, [&](int token) {
      if (ties == 0 ? row[token] <= lowest : row[token] != lowest) return;
      const int place = atomicAdd(&scratch.kept_count, 1);
      if (place < k) scratch.kept[place] = token;
    });
    __syncthreads();
  }
  if (block::thread() >= k) return;
  const int token = scratch.kept[block::thread()];
  int place = 0;
  for (int i = 0; i < k; ++i) {
    const int other = scratch.kept[i];
    place += row[other] > row[token] || (row[other] == row[token] && other < token) ? 1 : 0;
  }
  ids.row(index)[place] = token;
  best.row(index)[place] = row[token];
}

/// The CPU's answer for one row.
struct Reference {
  int row;
  std::vector<double> probabilities;
  std::vector<int> best;

  /// Tokens whose probabilities are level to fp32's precision may change places.
  void check(const std::vector<double>& ids, const std::vector<double>& got) const {
    expect(std::set<double>(ids.begin(), ids.end()).size() == ids.size(), "row ", row, " repeats an id");
    for (std::size_t place = 0; place < best.size(); ++place) {
      const double wanted = probabilities[best[place]];
      const auto is_level = [&](double other) { return std::abs(other / wanted - 1) <= tolerance<float>; };
      const auto id = static_cast<int>(ids[place]);
      const bool exists = id >= 0 && id < static_cast<int>(probabilities.size());
      expect(exists && is_level(probabilities[id]) && is_level(got[place]), "row ", row, " has token ", id,
             " with ", got[place], " in place ", place, ", where the CPU has ", best[place], " with ",
             wanted);
    }
  }
};

template <class T>
OperatorTimes measure_as(const TopKShape& shape) {
  const int rows = shape.rows;
  const int sets = sets_for(sizeof(T) * rows * shape.vocabulary);
  const Sets<T> logits(sets, rows, shape.vocabulary, Normal<T>{logit_deviation});
  const Sets<int> ids(sets, rows, shape.k);
  const Sets<float> best(sets, rows, shape.k);
  const auto op = [&](int set) { return ops::SoftmaxTopK<T>{ids[set], best[set], logits[set]}; };

  std::vector<Reference> references;
  for (const int row : spread_over(rows, 6)) {
    const std::vector<double> probabilities = softmax(logits.row(row), 1);
    references.push_back({row, probabilities, best_ids(probabilities, shape.k)});
  }
  const auto poison = [&] {
    ids.poison();
    best.poison();
  };
  const auto check_rows = [&] {
    for (const Reference& reference : references)
      reference.check(ids.row(reference.row), best.row(reference.row));
  };
  const Trial trial{sets, poison, check_rows};
  OperatorTimes times =
      time_operator(trial, logits.bytes() + ids.bytes() + best.bytes(), ops::workspace_bytes(op(0)),
                    [&](int set, const ops::Context& context) { ops::softmax_top_k(op(set), context); });
  const Sets<float> probabilities(1, rows, shape.vocabulary);
  const Call plain = [&](int set, cudaStream_t stream) {
    launch(plain_softmax<T>, block_for_each(rows, stream), probabilities[0], op(set).logits, 1.F);
    launch(plain_top_k, block_for_each(rows, stream), ids[set], best[set], probabilities[0]);
  };
  times.peers.push_back(time_peer(trial, "plain", {plain}));
  return times;
}

}  // namespace

OperatorTimes measure(const TopKShape& shape) {
  return with_element(shape.type, [&](auto element) { return measure_as<decltype(element)>(shape); });
}

}  // namespace bench
