#include "common/random_large_model.hpp"
#include "drafted.hpp"
#include "workloads.hpp"

namespace bench {

std::vector<ModelWorkload> model_workloads() {
  const auto gpt2 = programs::gpt2_config(12, 768, 12);
  const auto gpt2_xl = programs::gpt2_config(48, 1600, 25);
  const auto smollm2 = programs::llama_config(30, 576, 9, 3, 1536, 8192, 49152);
  const auto llama_1b = programs::llama_config(16, 2048, 32, 8, 8192, 131072, 128256);
  auto llama_1b_w4 = llama_1b;
  llama_1b_w4.int4_layers = true;
  const auto qwen3 = programs::as_qwen3(programs::llama_config(28, 1024, 16, 8, 3072, 40960, 151936), 128);
  const auto gemma3 =
      programs::as_gemma3(programs::llama_config(18, 640, 4, 1, 2048, 32768, 262144), 256, 512, 6);
  const auto in_format = [](microgpt::Config config, microgpt::Format format) {
    config.format = format;
    return config;
  };
  const auto gpt2_as_on = [&](const char* name, int architecture) {
    ModelWorkload workload{name, gpt2, "persistent", 1, 64, 128};
    workload.architecture = architecture;
    return workload;
  };
  return {
      {"gpt2.naive", gpt2, "naive", 1, 64, 128},
      {"gpt2.graph", gpt2, "graph", 1, 64, 128},
      {"gpt2.persistent", gpt2, "persistent", 1, 64, 128},
      {"gpt2.persistent_sampled", gpt2, "persistent", 1, 64, 128, {0.8F, 50, 0.9F}},
      gpt2_as_on("gpt2.persistent_sm75_plan", 75),
      gpt2_as_on("gpt2.persistent_sm80_plan", 80),
      gpt2_as_on("gpt2.persistent_sm86_plan", 86),
      gpt2_as_on("gpt2.persistent_sm120_plan", 120),
      {"gpt2.streams2", gpt2, "persistent", 2, 64, 128},
      {"gpt2.streams4", gpt2, "persistent", 4, 64, 128},
      {"gpt2.streams8", gpt2, "persistent", 8, 64, 128},
      {"gpt2.batch16", gpt2, "graph", 16, 64, 128},
      {"gpt2.batch64", gpt2, "auto", 64, 64, 128},
      {"gpt2.session", gpt2, "auto", 1, 64, 128, {0.8F}, Timed::session},
      {"gpt2.first_tokens16", gpt2, "auto", 16, 64, 1, {0}, Timed::first_tokens},
      {"gpt2.cold_first_token", gpt2, "auto", 1, 64, 1, {0}, Timed::cold_start},
      {"gpt2.forward_1x1024", gpt2, "graph", 1, 1024, 0, {0}, Timed::forward},
      {"gpt2xl.graph", gpt2_xl, "graph", 1, 64, 128},
      {"gpt2xl.persistent", gpt2_xl, "persistent", 1, 64, 128},
      {"gpt2xl.forward_4x64", gpt2_xl, "graph", 4, 64, 0, {0}, Timed::forward},
      {"smollm2.graph", smollm2, "graph", 1, 64, 128},
      {"smollm2.persistent", smollm2, "persistent", 1, 64, 128},
      {"smollm2.streams8", smollm2, "persistent", 8, 64, 128},
      {"smollm2.keystroke", smollm2, "auto", 1, 8, 1, {0}, Timed::turn, 2048},
      {"smollm2.turn", smollm2, "auto", 1, 32, 1, {0}, Timed::turn, 2048},
      {"llama1b.graph", llama_1b, "graph", 1, 32, 128},
      {"llama1b.persistent", llama_1b, "persistent", 1, 32, 128},
      {"llama1b.batch64", llama_1b, "auto", 64, 64, 128},
      {"llama1b.graph_w4", llama_1b_w4, "graph", 1, 32, 128},
      {"llama1b.persistent_w4", llama_1b_w4, "persistent", 1, 32, 128},
      {"qwen3.graph", qwen3, "graph", 1, 64, 128},
      {"qwen3.graph_w8", in_format(qwen3, microgpt::Format::w8), "graph", 1, 64, 128},
      {"qwen3.graph_w4g32", in_format(qwen3, microgpt::Format::w4g32), "graph", 1, 64, 128},
      {"qwen3.persistent", qwen3, "persistent", 1, 64, 128},
      {"qwen3.persistent_w8", in_format(qwen3, microgpt::Format::w8), "persistent", 1, 64, 128},
      {"qwen3.persistent_16000", qwen3, "persistent", 1, 16000, 128},
      {"qwen3.prefill_4096", qwen3, "auto", 1, 4096, 1, {0}, Timed::prefill},
      {"qwen3.prefill_16000", qwen3, "auto", 1, 16000, 1, {0}, Timed::prefill},
      {"gemma3.graph", gemma3, "graph", 1, 64, 128},
      {"gemma3.graph_w8", in_format(gemma3, microgpt::Format::w8), "graph", 1, 64, 128},
      {"gemma3.persistent", gemma3, "persistent", 1, 64, 128},
      {"gemma3.persistent_w8", in_format(gemma3, microgpt::Format::w8), "persistent", 1, 64, 128},
      {"gemma3.prefill_4096", gemma3, "auto", 1, 4096, 1, {0}, Timed::prefill},
      {"gemma3.prefill_16000", gemma3, "auto", 1, 16000, 1, {0}, Timed::prefill},
  };
}

std::vector<Row> model_rows() {
  std::vector<Row> rows;
  for (const ModelWorkload& workload : model_workloads()) {
    rows.push_back({workload.name, workload.new_tokens > 1 ? "tok/s" : "us", true, nullptr});
#ifdef MICROGPT_HAS_CUDA
    rows.back().measure = [workload] { return measure(workload); };
#endif
  }
  return rows;
}

std::vector<Row> drafted_rows(const std::string& folder) {
  const Json questions = Json::parse(
#include "prompts.inc"
  );
  const auto row = [&](const char* name, const char* kind, const Json& earlier, const std::string& schema) {
    const DraftedWorkload workload{folder, "persistent", questions.at(kind), earlier, schema};
    Row drafted{name, "tok/s", true, nullptr, folder.empty()};
#ifdef MICROGPT_HAS_CUDA
    drafted.measure = [workload] { return measure_drafted(workload); };
#endif
    return drafted;
  };
  std::vector<Row> rows{row("smollm2.drafted_grounded", "grounded", questions.at("open"), ""),
                        row("smollm2.drafted_open", "open", questions.at("grounded"), "")};
#ifdef MICROGPT_XGRAMMAR
  const Json warm_up = Json::array({questions.at("open").at(0)});
  rows.push_back(row("smollm2.json", "people", warm_up, questions.at("person_schema").dump()));
#endif
  return rows;
}

}  // namespace bench
