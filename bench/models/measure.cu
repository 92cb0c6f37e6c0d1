// Checks and times a large model through the Engine.
#include <algorithm>
#include <cmath>
#include <iomanip>

#include "../operators/workloads.hpp"
#include "common/timing.hpp"
#include "microgpt_cuda/backends/grid/costs.hpp"
#include "microgpt_cuda/core/resources.cuh"
#include "microgpt_cuda/core/size.hpp"
#include "run.hpp"

namespace bench {
namespace {

using namespace microgpt;

/// Checks the last sample of a call.
void check_decode(ModelRun& run, const ModelWorkload& workload, Options options) {
  std::vector<Prompt> prompts = run.new_prompts(workload.prompts, workload.prompt_length);
  Ids ids = run.last_prompt;
  ids.resize(std::min<std::size_t>(ids.size(), run.affordable() / 2));
  prompts.back() = ids;
  const int count = std::min(workload.new_tokens, run.affordable() / 2);
  options.max_tokens = count;
  const Sample sample = run.engine.generate(prompts, options).back();
  if (sample.tokens.size() != static_cast<std::size_t>(count)) throw Error("the sample ended early");
  const auto first = static_cast<int>(ids.size());
  ids.insert(ids.end(), sample.tokens.begin(), sample.tokens.end());
  check_drawn(run, ids, first, options.sampling, sample.number);
}

/// What one step must read: the matrices, and each stream's cache at its mean length.
double bytes_of_a_step(const ModelWorkload& workload, const Weights& weights) {
  const Config& config = workload.config;
  const double cache =
      config.cache_width() * workload.prompts * (workload.prompt_length + workload.new_tokens / 2.0);
  return detail::grid::matrix_bytes(config, weights) + cache * size_of(config.type);
}

struct DecodeTimes {
  std::vector<double> rates;
  std::vector<double> first_token;  // microseconds
};

/// `new_prompts()` gives each run its own.
template <class NewPrompts>
DecodeTimes time_decode(Engine& engine, const Options& options, NewPrompts new_prompts) {
  DecodeTimes times;
  for (int repeat = -1; repeat < timed_runs; ++repeat) {  // the first warms up
    const Prompts prompts = new_prompts();
    const programs::Stopwatch stopwatch;
    double started = 0;
    std::size_t tokens = 0;
    engine.stream(prompts, options, [&](const Token& /*token*/) {
      if (tokens++ == 0) started = stopwatch.seconds();  // prompts that come later count as decoding
      return true;
    });
    const double seconds = stopwatch.seconds() - started;
    if (repeat < 0) continue;
    times.rates.push_back(static_cast<double>(tokens - options.samples) / seconds);
    times.first_token.push_back(1e6 * started);
  }
  return times;
}

Measurement measure_decode(const ModelWorkload& workload) {
  ModelRun run(workload);
  Options options;
  options.sampling = workload.sampling;
  options.sampling.seed = run.generator();
  options.samples = workload.prompts;
  options.streams = workload.prompts;
  options.max_tokens = workload.new_tokens;
  options.draft = 0;
  check_decode(run, workload, options);
  const auto [rates, first_token] = time_decode(
      run.engine, options, [&] { return run.new_prompts(workload.prompts, workload.prompt_length); });

  // From position 976 to the last that GPT-2 has. The warm-up leaves the prompts in the KV cache, so that all
  // decode from the first token on. Open sessions make it keep that many pages.
  options.max_tokens = 48;
  options.reuse_prefix = true;
  const std::vector<Prompt> long_prompts = run.new_prompts(workload.prompts, 976);
  std::vector<Session> room;
  while (room.size() < 2 * long_prompts.size()) room.push_back(run.engine.session(1024));
  const double at_1000 =
      median(time_decode(run.engine, options, [&] { return Prompts(long_prompts); }).rates);

  const double share = bytes_of_a_step(workload, run.model.weights) * median(rates) / workload.prompts / 1e9 /
                       median(memory_read());
  return {
      rates,
      detail::message(std::fixed, std::setprecision(0), 100 * share, "% of memory.read; first token after ",
                      median(first_token), " us; ", at_1000, " at a context of 1,000"),
      {{"share", share},
       {"first_token_us", median(first_token)},
       {"at_context_1000", at_1000},
       {"model", describe(workload)}}};
}

Measurement measure_forward(const ModelWorkload& workload) {
  ModelRun run(workload);
  const std::vector<Prompt> prompts = run.new_prompts(workload.prompts, workload.prompt_length);
  const int vocabulary = workload.config.vocabulary;
  const int rows = workload.prompts * workload.prompt_length;
  const Buffer<float> memory(static_cast<std::size_t>(rows) * round_up(vocabulary, 8));
  const MatrixView<float> logits{memory.data(), rows, vocabulary, round_up(vocabulary, 8)};
  fill_bytes(memory.data(), 0xff, memory.size(), nullptr);
  run.engine.logits_into(prompts, logits);

  Ids ids = run.last_prompt;
  ids.resize(std::min<std::size_t>(ids.size(), run.affordable()));
  const Matrix expected = run.expected(ids);
  const std::vector<float> found = download(memory);
  for (int row = 0; row < rows; ++row) {
    const int position = row - (rows - workload.prompt_length);
    for (int token = 0; token < vocabulary; ++token) {
      const float logit = found[static_cast<std::size_t>(row) * logits.stride + token];
      const bool known = position >= 0 && position < expected.rows;
      if (known ? std::abs(logit - expected.row(position)[token]) <= run.tolerance() : std::isfinite(logit))
        continue;
      throw Error(
          detail::message("logit ", token, " of row ", row, " is ", logit, ", which is not the CPU's"));
    }
  }

  Measurement measurement;
  constexpr int calls = 10;
  for (int repeat = -1; repeat < timed_runs; ++repeat) {
    const programs::Stopwatch stopwatch;
    for (int call = 0; call < calls; ++call) run.engine.logits_into(prompts, logits);
    if (repeat >= 0) measurement.samples.push_back(1e6 * stopwatch.seconds() / calls);
  }
  measurement.detail = "f32 logits, left in GPU memory; the host's time included";
  measurement.more = {{"model", describe(workload)}};
  return measurement;
}

}  // namespace

Measurement measure(const ModelWorkload& workload) {
  switch (workload.timed) {
    case Timed::forward:
      return measure_forward(workload);
    case Timed::session:
      return measure_session(workload);
    case Timed::first_tokens:
      return measure_first_tokens(workload);
    case Timed::prefill:
      return measure_prefill(workload);
    case Timed::turn:
      return measure_turn(workload);
    case Timed::cold_start:
      return measure_cold_start(workload);
    case Timed::decode:
      break;
  }
  return measure_decode(workload);
}

}  // namespace bench
