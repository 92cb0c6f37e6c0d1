// Checks and times a large model through the Engine.
#include <algorithm>
#include <climits>
#include <cmath>
#include <future>
#include <iomanip>
#include <random>

#include "../operators/workloads.hpp"
#include "common/drivers.hpp"
#include "common/random_large_model.hpp"
#include "common/timing.hpp"
#include "microgpt_cuda/backends/cpu/sampler.hpp"
#include "microgpt_cuda/core/int4.hpp"
#include "microgpt_cuda/core/resources.cuh"
#include "microgpt_cuda/core/size.hpp"
#include "workloads.hpp"

namespace bench {
namespace {

using namespace microgpt;
using Ids = std::vector<int>;

/// A workload's engine and prompts, and the CPU's logits to hold it to.
struct ModelRun {
  explicit ModelRun(const ModelWorkload& workload)
      : model(programs::random_large_model(workload.config, generator())),
        reference(
            std::async(std::launch::async, [this] { return Engine{model, programs::driver_named("cpu")}; })),
        engine{model, programs::driver_named(workload.driver)} {
    for (int i = 0; i < workload.prompts; ++i)
      prompts.emplace_back(last_prompt = random_ids(workload.prompt_length));
  }

  Ids random_ids(int count) {
    Ids ids(count);
    for (int& id : ids) id = static_cast<int>(generator() % engine.model().config.vocabulary);
    return ids;
  }

  /// The most tokens that the CPU gets through in about a second.
  int affordable() const { return static_cast<int>(25'000'000'000 / engine.model().config.parameters()); }

  /// For one call, after which the CPU's engine is gone and cannot disturb the timing.
  Matrix expected(const Ids& ids) { return reference.get().logits(ids); }

  /// What rounding to 16 bits may do to a logit. Theirs have a deviation of about 1, and so has a wrong one's
  /// error.
  float tolerance() const { return engine.model().config.type == ElementType::bf16 ? 0.25F : 0.03F; }

  std::mt19937_64 generator{std::random_device{}()};
  Model model;
  std::future<Engine> reference;  // made while the GPU's is, since each takes seconds
  Engine engine;
  std::vector<Prompt> prompts;
  Ids last_prompt;
};

/// Throws unless each token of the last sample is one that the CPU would draw from logits within the
/// tolerance.
void check_decode(ModelRun& run, Options options) {
  Ids ids = run.last_prompt;
  ids.resize(std::min<std::size_t>(ids.size(), run.affordable() / 2));
  const int count = std::min(options.max_tokens.value_or(INT_MAX), run.affordable() / 2);
  options.max_tokens = count;
  std::vector<Prompt> prompts = run.prompts;
  prompts.back() = ids;
  const Sample sample = run.engine.generate(prompts, options).back();
  const auto first = static_cast<int>(ids.size()) - 1;
  ids.insert(ids.end(), sample.tokens.begin(), sample.tokens.end());
  const Matrix logits = run.expected(ids);
  int wrong = 0;
  for (int position = first; position + 1 < logits.rows; ++position) {
    std::vector<float> row(logits.row(position), logits.row(position + 1));
    row[ids[position + 1]] += 2 * run.tolerance();
    wrong +=
        detail::cpu::sample(row, options.sampling, {sample.number, position}) == ids[position + 1] ? 0 : 1;
  }
  // A filter's edge can also let in another token that the GPU just left out.
  const int allowed = options.sampling.filters() ? count / 16 : 0;
  if (wrong > allowed || sample.tokens.size() != static_cast<std::size_t>(count)) {
    throw Error(detail::message(wrong, " of ", sample.tokens.size(), " tokens are not the CPU's"));
  }
}

Json describe(const ModelWorkload& workload) {
  const Config& config = workload.config;
  return {{"family", config.rotary ? "llama" : "gpt2"},
          {"type", name(config.type)},
          {"layers", config.layers},
          {"width", config.width},
          {"heads", config.heads},
          {"kv_heads", config.kv_heads()},
          {"mlp_width", config.mlp_width},
          {"vocabulary", config.vocabulary},
          {"prompts", workload.prompts},
          {"prompt_length", workload.prompt_length},
          {"new_tokens", workload.new_tokens}};
}

/// What one step must read: the weights but for the embeddings' unused rows, and each stream's cache at its
/// mean length.
double bytes_of_a_step(const ModelWorkload& workload) {
  const Config& config = workload.config;
  const double weights = config.parameters() - (config.rotary ? 0.0 : 1.0 * config.context * config.width);
  const double cache =
      config.cache_width() * workload.prompts * (workload.prompt_length + workload.new_tokens / 2.0);
  const double matrices = 1.0 * config.layers * config.width *
                          (config.qkv_width() + config.query_width() + config.up_width() + config.mlp_width);
  const double int4_bytes = 0.5 + 4.0 / Int4Shape{}.group_size;
  return (weights + cache) * size_of(config.type) -
         (config.int4_layers ? matrices * (size_of(config.type) - int4_bytes) : 0);
}

struct DecodeTimes {
  std::vector<double> rates;
  std::vector<double> first_token;  // microseconds
};

DecodeTimes time_decode(Engine& engine, const std::vector<Prompt>& prompts, const Options& options) {
  DecodeTimes times;
  for (int repeat = -1; repeat < timed_runs; ++repeat) {  // the first warms up
    const programs::Stopwatch stopwatch;
    double started = 0;
    std::size_t tokens = 0;
    engine.stream(prompts, options, [&](const Token& /*token*/) {
      if (tokens++ == 0) started = stopwatch.seconds();  // every prompt is fed before any token is drawn
      return true;
    });
    const double seconds = stopwatch.seconds() - started;
    if (repeat < 0) continue;
    times.rates.push_back(static_cast<double>(tokens - prompts.size()) / seconds);
    times.first_token.push_back(1e6 * started);
  }
  return times;
}

}  // namespace

Measurement measure_decode(const ModelWorkload& workload) {
  ModelRun run(workload);
  Options options;
  options.sampling = workload.sampling;
  options.sampling.seed = run.generator();
  options.max_tokens = workload.new_tokens;
  check_decode(run, options);
  const auto [rates, first_token] = time_decode(run.engine, run.prompts, options);

  // From position 976 to the last that GPT-2 has.
  options.max_tokens = 48;
  const std::vector<Prompt> long_prompts(workload.prompts, run.random_ids(976));
  const double at_1000 = median(time_decode(run.engine, long_prompts, options).rates);

  const double share =
      bytes_of_a_step(workload) * median(rates) / workload.prompts / 1e9 / median(memory_read());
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
  const int vocabulary = workload.config.vocabulary;
  const int rows = workload.prompts * workload.prompt_length;
  const Buffer<float> memory(static_cast<std::size_t>(rows) * round_up(vocabulary, 8));
  const MatrixView<float> logits{memory.data(), rows, vocabulary, round_up(vocabulary, 8)};
  fill_bytes(memory.data(), 0xff, memory.size(), nullptr);
  run.engine.logits_into(run.prompts, logits);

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
    for (int call = 0; call < calls; ++call) run.engine.logits_into(run.prompts, logits);
    if (repeat >= 0) measurement.samples.push_back(1e6 * stopwatch.seconds() / calls);
  }
  measurement.detail = "f32 logits, left in GPU memory; the host's time included";
  measurement.more = {{"model", describe(workload)}};
  return measurement;
}

}  // namespace bench
