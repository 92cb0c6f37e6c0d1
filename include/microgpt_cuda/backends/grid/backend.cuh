// The backend that runs steps on the grid kernel. It is the operators' backend with one more way to run rows,
// so the two share the weights and the pages, and a sequence can move between them at any step.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "microgpt_cuda/backends/grid/launcher.cuh"
#include "microgpt_cuda/backends/grid/passes.hpp"
#include "microgpt_cuda/backends/operators/backend.cuh"

namespace microgpt::detail::grid {

/// What becomes of a step that is more than one launch of the kernel.
enum class Company {
  in_turn,     ///< several launches, where the kernel was asked for by name
  on_a_graph,  ///< the operators take all of it
};

template <class T, bool Timed>
class MICROGPT_LOCAL GridBackend final : public operators::OperatorBackend<T> {
  using Operators = operators::OperatorBackend<T>;

 public:
  /// `gpu` must be current.
  GridBackend(const Model& model, const Gpu& gpu, cudaStream_t callers_stream, Company company,
              const Card& card, const Layouts<T>& layouts, const Setup& setup)
      : Operators(model, gpu, callers_stream, operators::Launches::as_graph,
                  "the fastest for many samples of this model", layouts.most_rows()),
        named_(company == Company::in_turn),
        launcher_(model, this->forward_.weights(), card, layouts, this->stream(), setup),
        by_kernel_({"persistent", "grid", gpu.name,
                    named_ ? "" : "the fastest for a few samples of this model", ""}),
        prompts_only_({named_ ? "persistent" : "graph", "", gpu.name, "prompts run on the operators", ""}) {
    if (named_) this->traits.streams = launcher_.most_rows();
    this->traits.steered_rows = launcher_.most_rows();
  }

  int start(const std::vector<Row>& rows, int most_steps) override {
    passes_ = Passes(rows, launcher_.most_rows());
    way_ = choose_way(rows);
    if (on_operators()) return Operators::start(rows, is_steered(rows) ? 1 : most_steps);
    return way_ == Way::one_launch ? launch(passes_.on_kernel[0], most_steps) : 1;
  }

  bool next(std::vector<Outcome>& outcomes) override {
    if (on_operators()) return Operators::next(outcomes);
    if (way_ == Way::one_launch) return await(passes_.on_kernel[0], outcomes);
    run_prompts(passes_.on_operators, outcomes);
    for (const Pass& pass : passes_.on_kernel) {
      launch(pass, 1);
      await(pass, outcomes);
    }
    return true;
  }

  void steer() override { launcher_.steer(passes_.on_kernel[0].rows); }

  void stop() override { on_operators() ? Operators::stop() : launcher_.cancel(); }

  const DriverInfo& info() override {
    if (way_ == Way::graph) return Operators::info();
    return (way_ == Way::prompts ? prompts_only_ : by_kernel_).with(this->forward_.notice());
  }

 private:
  enum class Way { one_launch, in_turn, graph, prompts };

  Way choose_way(const std::vector<Row>& rows) const {
    if (passes_.is_one_launch()) return Way::one_launch;
    if (named_ && !passes_.on_kernel.empty()) return Way::in_turn;
    const bool decodes = std::any_of(rows.begin(), rows.end(), [](const Row& row) { return row.decodes; });
    return decodes ? Way::graph : Way::prompts;
  }

  bool on_operators() const { return way_ == Way::graph || way_ == Way::prompts; }

  /// Whether the host needs more of a step than its tokens, which the next step would overwrite.
  static bool looks_at_logits(const Pass& pass) {
    return std::any_of(pass.rows.begin(), pass.rows.end(), [](const Row& row) {
      return row.logits.data != nullptr || (row.draws && row.options->logprobs);
    });
  }

  int launch(const Pass& pass, int most_steps) {
    const DeviceScope scope(this->queue_.device());
    operators::Picker& picker = this->picker_;
    const std::vector<Row>& rows = pass.rows;
    const auto streams = static_cast<int>(rows.size());
    const int most_rows = launcher_.most_rows();
    const bool adjusts = std::any_of(rows.begin(), rows.end(), has_tallies);
    picker.reserve(most_rows, adjusts);
    if (adjusts) {
      std::vector<Row> unmasked = rows;
      for (Row& row : unmasked) row.steer = nullptr;
      picker.tallies.prepare(unmasked.data(), streams, this->stream());
    }

    const bool looks = looks_at_logits(pass);
    const MatrixView<float> logits = picker.logits(most_rows);
    const int steps = launcher_.start(
        rows, looks ? 1 : most_steps,
        {this->cache_.layer(0, {}).keys.data, this->cache_.stride(), looks ? logits : MatrixView<float>{},
         adjusts ? picker.scores(most_rows) : logits, picker.tallies.view()});
    read_ = 0;
    if (looks) enqueue_reports(rows, logits);
    return steps;
  }

  /// Of the launch that is under way.
  void enqueue_reports(const std::vector<Row>& rows, MatrixView<float> logits) try {
    this->reporter_.reserve(logits.rows);
    for (int stream = 0, fed = 0; stream < static_cast<int>(rows.size()); ++stream) {
      const Row& row = rows[stream];
      fed += row.count;
      const MatrixView<float> last{logits.row(fed - 1), 1, logits.columns, logits.stride};
      if (row.logits.data != nullptr) copy_rows(row.logits.data, row.logits.stride, last, this->stream());
      if (row.draws && row.options->logprobs)
        this->reporter_.enqueue(stream, last, launcher_.tokens(stream), *row.options->logprobs,
                                this->stream());
    }
  } catch (...) {
    cudaStreamSynchronize(this->stream());  // or its tokens could land among those of the next launch
    throw;
  }

  bool await(const Pass& pass, std::vector<Outcome>& outcomes) {
    const DeviceScope scope(this->queue_.device());
    if (looks_at_logits(pass)) synchronize(this->stream());
    for (int stream = 0; stream < static_cast<int>(pass.rows.size()); ++stream) {
      const Row& row = pass.rows[stream];
      Outcome& outcome = outcomes[pass.places[stream]];
      if (!launcher_.await(stream, read_, outcome)) return false;
      if (row.draws && row.options->logprobs)
        outcome.logprobs = this->reporter_.read(stream, *row.options->logprobs);
    }
    ++read_;
    return true;
  }

  void run_prompts(const Pass& pass, std::vector<Outcome>& outcomes) {
    if (pass.rows.empty()) return;
    std::vector<Outcome> theirs(pass.rows.size());
    Operators::start(pass.rows, 1);
    Operators::next(theirs);
    for (std::size_t i = 0; i < theirs.size(); ++i) outcomes[pass.places[i]] = std::move(theirs[i]);
  }

  bool named_;
  Launcher<T, Timed> launcher_;
  operators::Route by_kernel_;
  operators::Route prompts_only_;
  Passes passes_;
  Way way_ = Way::one_launch;
  int read_ = 0;  // of each stream's tokens in this launch
};

/// What `setup` allows of `gpu`, which must be current. Throws an UnsupportedError unless all the blocks can
/// run at once.
template <class T, bool Timed>
MICROGPT_LOCAL Card card_for(const Gpu& gpu, const Setup& setup) {
  const GridOptions& options = setup.options;
  Card card{options.blocks > 0 ? options.blocks : gpu.multiprocessors,
            std::min(gpu.shared_memory, setup.shared_memory), Copies::bulk,
            static_cast<std::size_t>(current_attribute(cudaDevAttrL2CacheSize))};
  // The code may have been compiled for an earlier GPU than this.
  card.copies = card.within(load_kernel(grid_kernel<T, Timed>).ptxVersion).copies;
  if (options.architecture > 0) card = card.within(options.architecture);
  const int most =
      resident_blocks(grid_kernel<T, Timed>, {card.blocks, card.threads(), card.shared_memory}, gpu);
  if (card.blocks > most) {
    throw UnsupportedError(message("the grid kernel's ", card.blocks,
                                   " blocks must all run at once, and this GPU holds ", most));
  }
  return card;
}

template <bool Timed>
MICROGPT_LOCAL std::unique_ptr<Backend> make_backend(const Model& model, const Placement& placement,
                                                     Company company, const Setup& setup) {
  const auto [blocks, timeout, architecture] = setup.options;
  require_setting(blocks >= 0, "the number of blocks", blocks, "0 (automatic) or more");
  require_setting(timeout > 0, "the timeout", timeout, "above 0");
  require_setting(architecture == 0 || architecture >= 75, "the architecture", architecture,
                  "0 (the GPU's own) or from 75 up, such as 86 for sm_86");
  const Gpu gpu = find_gpu(placement.device);
  operators::require_operators_fit(model.config);
  require_fit(model, gpu);
  const DeviceScope scope(gpu.index);
  return with_element(model.config.type, [&](auto element) -> std::unique_ptr<Backend> {
    using T = decltype(element);
    const Card card = card_for<T, Timed>(gpu, setup);
    if (company == Company::on_a_graph) require_gain(model, card);
    return std::make_unique<GridBackend<T, Timed>>(model, gpu, placement.stream, company, card,
                                                   Layouts<T>(model.config, card), setup);
  });
}

}  // namespace microgpt::detail::grid
