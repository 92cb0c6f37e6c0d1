// What the large models' rows share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <future>
#include <random>
#include <vector>

#include "common/drivers.hpp"
#include "common/random_large_model.hpp"
#include "microgpt_cuda/backends/cpu/sampler.hpp"
#include "workloads.hpp"

namespace bench {

using Ids = std::vector<int>;

inline Ids random_ids(std::mt19937_64& generator, int count, const microgpt::Config& config) {
  Ids ids(count);
  for (int& id : ids) id = static_cast<int>(generator() % config.vocabulary);
  return ids;
}

inline microgpt::DriverFactory driver_for(const ModelWorkload& workload) {
  if (workload.architecture == 0) return programs::driver_named(workload.driver);
  microgpt::GridOptions options;
  options.architecture = workload.architecture;
  return programs::grid_driver_with({options});
}

/// A workload's engine, and the CPU's to hold it to.
struct ModelRun {
  explicit ModelRun(const ModelWorkload& workload, std::uint64_t weights_seed = std::random_device{}())
      : model(programs::random_large_model(workload.config, weights_seed)),
        reference(std::async(std::launch::async,
                             [this] { return microgpt::Engine{model, programs::driver_named("cpu")}; })),
        engine{model, driver_for(workload)} {}

  std::vector<microgpt::Prompt> new_prompts(int count, int length) {
    std::vector<microgpt::Prompt> prompts(count);
    for (microgpt::Prompt& prompt : prompts) prompt = last_prompt = random_ids(length);
    return prompts;
  }

  Ids random_ids(int count) { return bench::random_ids(generator, count, model.config); }

  /// The most tokens that the CPU gets through in about a second.
  int affordable() const { return static_cast<int>(25'000'000'000 / engine.model().config.parameters()); }

  /// For one call, after which the CPU's engine is gone and cannot disturb the timing.
  /// The rows are those from position `first` on.
  microgpt::Matrix expected(const Ids& ids, int first = 0) {
    microgpt::Engine cpu = reference.get();
    microgpt::Matrix rows(static_cast<int>(ids.size()) - first, model.config.vocabulary);
    cpu.logits(ids, [&](int position, const float* row) {
      if (position >= first) std::copy_n(row, rows.columns, rows.row(position - first));
      return true;
    });
    return rows;
  }

  /// What rounding to 16 bits may do to a logit. Theirs have a deviation of about 1, and so has a wrong one's
  /// error.
  float tolerance() const {
    return engine.model().config.type == microgpt::ElementType::bf16 ? 0.25F : 0.03F;
  }

  std::mt19937_64 generator{std::random_device{}()};
  microgpt::Model model;
  std::future<microgpt::Engine> reference;  // made while the GPU's is, since each takes seconds
  microgpt::Engine engine;
  Ids last_prompt;
};

/// Throws unless each of `ids` from number `first` on is one that the CPU would draw for `sample` from logits
/// within the tolerance.
inline void check_drawn(ModelRun& run, const Ids& ids, int first, const microgpt::Sampling& sampling,
                        std::uint64_t sample) {
  const microgpt::Matrix logits = run.expected(ids, first - 1);
  int wrong = 0;
  for (int i = 0; i < logits.rows - 1; ++i) {
    std::vector<float> row(logits.row(i), logits.row(i + 1));
    row[ids[first + i]] += 2 * run.tolerance();
    wrong += microgpt::detail::cpu::sample(row, sampling, {sample, first + i - 1}) == ids[first + i] ? 0 : 1;
  }
  // A filter's edge can also let in another token that the GPU just left out.
  if (wrong > (sampling.filters() ? logits.rows / 16 : 0))
    throw microgpt::Error(
        microgpt::detail::message(wrong, " of ", logits.rows - 1, " tokens are not the CPU's"));
}

inline Json describe(const ModelWorkload& workload) {
  const microgpt::Config& config = workload.config;
  return {{"family", !config.own_layers.empty() ? "other"
                     : config.rotary            ? "llama"
                                                : "gpt2"},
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

// latency.cpp
Measurement measure_session(const ModelWorkload& workload);
Measurement measure_first_tokens(const ModelWorkload& workload);
Measurement measure_prefill(const ModelWorkload& workload);
Measurement measure_turn(const ModelWorkload& workload);
Measurement measure_cold_start(const ModelWorkload& workload);

}  // namespace bench
