// The backend that decodes by the grid kernel. It is the operators' backend with one more way to run a row,
// so the two share the weights and the pages, and a sequence can move between them at any step.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <vector>

#include "microgpt_cuda/backends/grid/fit.cuh"
#include "microgpt_cuda/backends/grid/launcher.cuh"
#include "microgpt_cuda/backends/operators/backend.cuh"

namespace microgpt::detail::grid {

/// The kernel takes one row. This is how a step decodes when it has more.
enum class Company {
  in_turn,     ///< a launch for each, where the kernel was asked for by name
  on_a_graph,  ///< all at once
};

template <class T, bool Timed>
class MICROGPT_LOCAL GridBackend final : public operators::OperatorBackend<T> {
  using Operators = operators::OperatorBackend<T>;

 public:
  /// `gpu` must be current.
  GridBackend(const Model& model, const Gpu& gpu, cudaStream_t callers_stream, Company company,
              const SharedLayout& layout, const Setup& setup)
      : Operators(model, gpu, callers_stream, operators::Launches::as_graph,
                  "the fastest for many samples of this model"),
        named_(company == Company::in_turn),
        launcher_(model.config, this->forward_, gpu, this->stream(), layout, setup),
        by_kernel_(
            {"persistent", "grid", gpu.name, named_ ? "" : "the fastest for one sample of this model", ""}),
        prompts_only_({named_ ? "persistent" : "graph", "", gpu.name, "prompts run on the operators", ""}) {
    if (named_) this->traits.streams = 1;
    this->picker_.reserve(1, false);
  }

  int start(const std::vector<Row>& rows, int most_steps) override {
    rows_ = &rows;
    const bool decodes = std::any_of(rows.begin(), rows.end(), [](const Row& row) { return row.decodes; });
    way_ = !decodes ? Way::prompts : rows.size() == 1 ? Way::alone : named_ ? Way::in_turn : Way::graph;
    if (on_operators()) return Operators::start(rows, most_steps);
    return way_ == Way::alone ? launch(rows[0], most_steps) : 1;
  }

  bool next(std::vector<Outcome>& outcomes) override {
    if (on_operators()) return Operators::next(outcomes);
    if (way_ == Way::alone) return await((*rows_)[0], outcomes[0]);
    run_in_turn(outcomes);
    return true;
  }

  void stop() override { on_operators() ? Operators::stop() : launcher_.cancel(); }

  const DriverInfo& info() override {
    if (way_ == Way::graph) return Operators::info();
    return (way_ == Way::prompts ? prompts_only_ : by_kernel_).with(this->forward_.notice());
  }

 private:
  enum class Way { alone, in_turn, graph, prompts };

  bool on_operators() const { return way_ == Way::graph || way_ == Way::prompts; }

  /// Whether the host needs more of a step than its token, which the next step would overwrite.
  static bool looks_at_logits(const Row& row) { return row.logits.data != nullptr || row.options->logprobs; }

  int launch(const Row& row, int most_steps) {
    const DeviceScope scope(this->queue_.device());
    operators::Picker& picker = this->picker_;
    const bool adjusts = row.adjusts();
    picker.reserve(1, adjusts);
    if (adjusts) picker.tallies.prepare(&row, 1, this->stream());
    if (row.options->logprobs) this->reporter_.reserve(1);

    const PagedCache<T> cache = this->cache_.layer(0, {});
    const MatrixView<float> logits = picker.logits(1);
    const int steps =
        launcher_.start({looks_at_logits(row) ? 1 : most_steps, row.ids[row.position], row.draw(),
                         cache.keys.data, cache.values.data, 2 * this->cache_.stride(), row.pages,
                         row.draws ? row.options->sampling : Sampling{0}, penalties_of(*row.options),
                         adjusts ? picker.tallies.view().data : nullptr, logits.data,
                         adjusts ? picker.scores(1).data : logits.data, nullptr});
    if (row.logits.data != nullptr) copy_rows(row.logits.data, row.logits.stride, logits, this->stream());
    if (row.options->logprobs)
      this->reporter_.enqueue(0, logits, launcher_.tokens(), *row.options->logprobs, this->stream());
    return steps;
  }

  bool await(const Row& row, Outcome& outcome) {
    const DeviceScope scope(this->queue_.device());
    if (looks_at_logits(row)) synchronize(this->stream());
    if (!launcher_.next(outcome.token)) return false;
    if (row.options->logprobs) outcome.logprobs = this->reporter_.read(0, *row.options->logprobs);
    return true;
  }

  void run_in_turn(std::vector<Outcome>& outcomes) {
    std::vector<Row> prompts;
    std::copy_if(rows_->begin(), rows_->end(), std::back_inserter(prompts),
                 [](const Row& row) { return !row.decodes; });
    std::vector<Outcome> of_prompts(prompts.size());
    if (!prompts.empty()) {
      Operators::start(prompts, 1);
      Operators::next(of_prompts);
    }
    auto of_prompt = of_prompts.begin();
    for (std::size_t index = 0; index < rows_->size(); ++index) {
      if (const Row& row = (*rows_)[index]; row.decodes) {
        launch(row, 1);
        await(row, outcomes[index]);
      } else {
        outcomes[index] = std::move(*of_prompt++);
      }
    }
  }

  bool named_;
  Launcher<T, Timed> launcher_;
  operators::Route by_kernel_;
  operators::Route prompts_only_;
  const std::vector<Row>* rows_ = nullptr;
  Way way_ = Way::alone;
};

template <bool Timed>
MICROGPT_LOCAL std::unique_ptr<Backend> make_backend(const Model& model, const Placement& placement,
                                                     Company company, const Setup& setup) {
  const auto [blocks, timeout] = setup.options;
  require_setting(blocks >= 0, "the number of blocks", blocks, "0 (automatic) or more");
  require_setting(timeout > 0, "the timeout", timeout, "above 0");
  const Gpu gpu = find_gpu(placement.device);
  operators::require_operators_fit(model.config);
  require_fit(model, gpu);
  const SharedLayout layout = lay_out(model.config, std::min(gpu.shared_memory, setup.shared_memory));
  const DeviceScope scope(gpu.index);
  return with_element(model.config.type, [&](auto element) -> std::unique_ptr<Backend> {
    return std::make_unique<GridBackend<decltype(element), Timed>>(model, gpu, placement.stream, company,
                                                                   layout, setup);
  });
}

}  // namespace microgpt::detail::grid
