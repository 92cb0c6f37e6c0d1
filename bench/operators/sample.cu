// ops::sample, beside a block for each row that filters a matrix of probabilities and then draws.
#include <climits>

#include "logits.cuh"
#include "microgpt_cuda/ops/sample.cuh"

namespace bench {

struct RandomDraws {
  __device__ Draw operator()(PhiloxWords bits) const { return {bits.x, static_cast<int>(bits.y % 1024)}; }
};

namespace {

/// The lowest probability that top-k and top-p keep.
__device__ float lowest_kept(const float* probabilities, int vocabulary, const Sampling& sampling) {
  float lowest = 0;
  float mass = 1;
  if (sampling.top_k > 0) {
    lowest = kth_highest(probabilities, vocabulary, sampling.top_k);
    mass = 0;
    for_each_token(vocabulary,
                   [&](int token) { mass += probabilities[token] >= lowest ? probabilities[token] : 0; });
    mass = block::sum(mass, shared_memory<RowScratch>()->reduce);
  }
  if (sampling.top_p == 1) return lowest;
  const auto fixed_point = [](float probability) { return static_cast<int>(rintf(probability * 0x1p30F)); };
  return fmaxf(lowest, threshold(probabilities, vocabulary, fixed_point(sampling.top_p * mass), fixed_point));
}

/// Reads `probabilities` only where the sampling filters.
__global__ void __launch_bounds__(row_threads)
    plain_draw(ops::Sample<float> op, MatrixView<float> probabilities) {
  const auto row = static_cast<int>(blockIdx.x);
  const int vocabulary = op.logits.columns;
  const bool filters = op.sampling.filters();
  const float lowest = filters ? lowest_kept(probabilities.row(row), vocabulary, op.sampling) : 0;
  const Draw draw = op.draws[row];
  float best = -INFINITY;
  int best_token = INT_MAX;
  for_each_token(vocabulary, [&](int token) {
    if (filters && probabilities.row(row)[token] < lowest) return;
    const float score =
        op.logits.row(row)[token] + (op.sampling.temperature > 0 ? noise(op.sampling, draw, token) : 0);
    best_token = score > best ? token : best_token;
    best = fmaxf(best, score);
  });
  const int winner =
      block::reduce(best == block_max(best) ? best_token : INT_MAX, INT_MAX,
                    shared_memory<RowScratch>()->reduce, [](int token) { return warp::min(token); });
  if (block::thread() == 0) op.tokens[row] = winner;
}

/// The token that the rule draws, and any that fp32's rounding could put in its place.
std::vector<int> fair_tokens(const std::vector<double>& logits, const Sampling& sampling, Draw draw) {
  constexpr double slack = 1e-4;
  if (sampling.temperature == 0) return best_ids(logits, 1);
  const std::vector<double> probabilities = softmax(logits, sampling.temperature);
  const std::vector<int> ids =
      best_ids(logits, sampling.top_k > 0 ? sampling.top_k : static_cast<int>(logits.size()));
  double mass = 0;
  for (const int id : ids) mass += probabilities[id];

  const auto score = [&](int id) { return logits[id] + noise(sampling, draw, id); };
  std::vector<int> fair;
  double best = -HUGE_VAL;  // of the tokens that stay however the sums are rounded
  double ahead = 0;
  for (const int id : ids) {
    if (ahead > sampling.top_p + slack) break;
    if (score(id) >= best - slack) fair.push_back(id);
    if (sampling.top_p == 1 || ahead < sampling.top_p - slack) best = std::max(best, score(id));
    ahead += probabilities[id] / mass;
  }
  fair.erase(std::remove_if(fair.begin(), fair.end(), [&](int id) { return score(id) < best - slack; }),
             fair.end());
  return fair;
}

}  // namespace

OperatorTimes measure(const SampleShape& shape) {
  const int rows = shape.rows;
  const int sets = sets_for(sizeof(float) * rows * shape.vocabulary);
  Sampling sampling = shape.sampling;
  sampling.seed = std::random_device{}();
  const Sets<float> logits(sets, rows, shape.vocabulary, Normal<float>{logit_deviation});
  const Sets<Draw> draws(sets, 1, rows, RandomDraws{});
  const Sets<int> tokens(sets, 1, rows);
  const auto op = [&](int set) {
    return ops::Sample<float>{tokens[set].data, logits[set], sampling, draws[set].data};
  };

  std::vector<Draw> checked_draws(rows);
  microgpt::copy(checked_draws.data(), draws[checked_set].data, checked_draws.size(), nullptr);
  synchronize(nullptr);
  std::vector<std::pair<int, std::vector<int>>> references;
  for (const int row : spread_over(rows, 6)) {
    references.emplace_back(row, fair_tokens(logits.row(row), sampling, checked_draws[row]));
  }
  const auto check_rows = [&] {
    const std::vector<double> drawn = tokens.row(0);
    expect(*std::min_element(drawn.begin(), drawn.end()) >= 0, "a row has no token");
    for (const auto& [row, fair] : references) {
      expect(std::count(fair.begin(), fair.end(), drawn[row]) == 1, "row ", row, " has token ", drawn[row],
             ", where the CPU has ", fair.front());
    }
  };
  const Trial trial{sets, [&] { tokens.poison(); }, check_rows};
  OperatorTimes times =
      time_operator(trial, logits.bytes() + tokens.bytes(), ops::workspace_bytes(op(0)),
                    [&](int set, const ops::Context& context) { ops::sample(op(set), context); });
  const Sets<float> probabilities(1, rows, shape.vocabulary);
  const Call plain = [&](int set, cudaStream_t stream) {
    const Grid grid = block_for_each(rows, stream);
    if (sampling.filters())
      launch(plain_softmax<float>, grid, probabilities[0], op(set).logits, sampling.temperature);
    launch(plain_draw, grid, op(set), probabilities[0]);
  };
  times.peers.push_back(time_peer(trial, "plain", {plain}));
  return times;
}

}  // namespace bench
