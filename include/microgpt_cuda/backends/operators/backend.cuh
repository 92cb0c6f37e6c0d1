// The backend for any model on a GPU: a step is a list of operators, launched one by one or as a graph.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "microgpt_cuda/backends/gpu_queue.cuh"
#include "microgpt_cuda/backends/operators/graphs.cuh"
#include "microgpt_cuda/backends/operators/picker.cuh"
#include "microgpt_cuda/backends/operators/token_outputs.cuh"

namespace microgpt::detail::operators {

/// How a step reaches the GPU.
enum class Launches {
  one_by_one,  ///< and then the host waits for its tokens
  as_graph,    ///< while the step before it still runs
};

/// One way that a step can run, with each notice that it has had.
class Route {
 public:
  explicit Route(DriverInfo info) : info_(std::move(info)) {}

  const DriverInfo& with(const char* notice) {
    const auto [entry, is_new] = by_notice_.try_emplace(notice, info_);
    if (is_new) entry->second.notice = notice;
    return entry->second;
  }

 private:
  DriverInfo info_;
  std::map<const char*, DriverInfo> by_notice_;
};

template <class T>
class MICROGPT_LOCAL OperatorBackend : public Backend {
 public:
  /// `gpu` must be current. The logits get room for `usual_rows` before the warm-up, since moving them
  /// afterwards would discard its graphs.
  OperatorBackend(const Model& model, const Gpu& gpu, cudaStream_t callers_stream, Launches launches,
                  const std::string& reason = {}, int usual_rows = 1)
      : config_(model.config),
        queue_(gpu, callers_stream),
        forward_(model, stream(), launches == Launches::as_graph),
        as_graph_(launches == Launches::as_graph),
        route_({as_graph_ ? "graph" : "naive", "", gpu.name, reason, ""}) {
    const auto page_bytes = static_cast<std::int64_t>(cache_.page_bytes());
    traits = {chunk_tokens, most_steps_in_a_run, as_graph_ ? Capacity::max_running : 1,
              PageBudget::of(page_bytes, INT64_MAX)};
    traits.pages.at_start = static_cast<int>(
        std::clamp<std::int64_t>(first_cache_bytes / page_bytes, 1,
                                 std::min(pieces(config_.context, page_size), chunk_tokens / page_size)));
    cache_.resize(traits.pages.at_start, stream());
    picker_.reserve(usual_rows, false);
    if (forward_.has_blas()) warm_up();
  }

  void resize_pages(int count) final {
    const DeviceScope scope(queue_.device());
    cache_.resize(count, stream());
  }

  void copy_page(int from, int to) final {
    const DeviceScope scope(queue_.device());
    cache_.copy_page(from, to, stream());
  }

  int start(const std::vector<Row>& rows, int most_steps) override {
    return begin(rows, most_steps, most_steps > 1);
  }

  bool next(std::vector<Outcome>& outcomes) override {
    const DeviceScope scope(queue_.device());
    if (enqueued_ < steps_ && (as_graph_ || enqueued_ == read_)) enqueue_step();
    if (read_ == enqueued_) return false;
    check(cudaEventSynchronize(finished_[read_ % 2].get()), "finish the GPU's work");
    for (std::size_t index = 0; index < rows_->size(); ++index) {
      const Row& row = (*rows_)[index];
      if (row.draws) outcomes[index].token = picker_.drawn(read_)[index];
      if (row.draws && row.options->logprobs)
        outcomes[index].logprobs =
            reporter_.read(report_slot(read_) + static_cast<int>(index), *row.options->logprobs);
    }
    if (read_++ == 0) token_outputs_.read(*rows_, outcomes);
    return true;
  }

  void stop() override { steps_ = enqueued_; }

  const DriverInfo& info() override { return route_.with(forward_.notice()); }

  void accept_buffer(const void* buffer, const char* name) const final { queue_.accept_buffer(buffer, name); }

  void write(int* to, const int* from, int count) const final {
    const DeviceScope scope(queue_.device());
    copy(to, from, count, stream());
    synchronize(stream());
  }

 protected:
  // The grid kernel shares all these.

  cudaStream_t stream() const { return queue_.stream(); }

  const Config& config_;
  GpuQueue queue_;
  Forward<T> forward_;
  Cache<T> cache_{config_};
  Picker picker_{config_.vocabulary};
  Reporter reporter_;

 private:
  /// Enough to fill any GPU, and few enough that the activations stay small beside the weights.
  static constexpr int chunk_tokens = 2048;
  static constexpr int most_steps_in_a_run = 1024;
  static constexpr std::int64_t first_cache_bytes = 64 << 20;

  int begin(const std::vector<Row>& rows, int most_steps, bool will_repeat) {
    const DeviceScope scope(queue_.device());
    rows_ = &rows;
    shape_ = StepShape::of(rows, config_.context);
    will_repeat_ = will_repeat;
    steps_ = most_steps;
    top_ = -1;
    for (const Row& row : rows) {
      steps_ = std::min(steps_, shape_.context - row.end() + 1);
      if (row.draws) top_ = std::max(top_, row.options->logprobs.value_or(-1));
    }
    forward_.reserve(std::max(shape_.tokens, shape_.rows), shape_.context, stream());
    if (shape_.draws) picker_.reserve(shape_.rows, shape_.adjusts);
    if (top_ >= 0) reporter_.reserve(2 * shape_.rows);
    table_.upload(rows, shape_, steps_, stream());
    if (shape_.adjusts) picker_.tallies.prepare(rows.data(), static_cast<int>(rows.size()), stream());
    enqueued_ = read_ = 0;
    enqueue_step();
    return steps_;
  }

  void enqueue_step() {
    const auto enqueue = [this](cudaStream_t target) {
      forward_.run(table_.tokens, cache_, target);
      if (!shape_.draws) return;
      forward_.head_of_listed(picker_.logits(shape_.rows), shape_.gathers ? table_.last_tokens : nullptr,
                              target);
      picker_.draw(table_, shape_, forward_.context(target));
    };
    as_graph_ ? graphs_.launch(shape_, addresses(), will_repeat_, stream(), enqueue) : enqueue(stream());
    if (top_ >= 0) {
      reporter_.enqueue(report_slot(enqueued_), picker_.logits(static_cast<int>(rows_->size())),
                        picker_.drawn(enqueued_), top_, stream());
    }
    if (enqueued_ == 0) token_outputs_.enqueue(*rows_, stream());
    check(cudaEventRecord(finished_[enqueued_++ % 2].get(), stream()), "record an event");
  }

  int report_slot(int step) const { return step % 2 * shape_.rows; }

  using Addresses = std::tuple<decltype(std::declval<Picker>().addresses()), int, T*, std::ptrdiff_t, Pick*>;

  Addresses addresses() const {
    return {picker_.addresses(), forward_.moves(), cache_.layer(0, {}).keys.data, cache_.stride(),
            table_.picks};
  }

  /// Runs a prompt of each usual length, which loads its kernels and cuBLASLt's and captures its graph. The
  /// longest goes first, so that no buffer moves afterwards. They have no pages, and so leave nothing behind.
  void warm_up() {
    const Options greedy{1, 0, 1, {0}};
    const std::vector<int> ids(chunk_tokens);
    const std::vector<int> no_pages(chunk_tokens / page_size, -1);
    // Past this, a prompt takes about as long as loading its kernels.
    const std::int64_t worthwhile =
        std::clamp<std::int64_t>((std::int64_t{1} << 39) / config_.parameters(), 512, chunk_tokens);
    for (int length = std::min(static_cast<int>(worthwhile), config_.context); length > 0; --length) {
      const bool is_usual = length == StepShape::rounded(length) && (length >= 8 || length == 1);
      if (!is_usual && length < config_.context) continue;
      begin({{ids.data(), length, 0, length, no_pages.data(), false, &greedy, true}}, 1,
            /*will_repeat=*/true);
    }
    synchronize(stream());
  }

  bool as_graph_;
  Route route_;
  StepTable table_;
  TokenOutputs<T> token_outputs_{forward_, config_.vocabulary};
  Graphs<Addresses> graphs_;
  Event finished_[2] = {make_event(), make_event()};

  // The run.
  const std::vector<Row>* rows_ = nullptr;
  StepShape shape_;
  bool will_repeat_ = false;
  int top_ = -1;  // the most best tokens that a row wants with its own, or -1 for no log-probabilities
  int steps_ = 0;
  int enqueued_ = 0;
  int read_ = 0;
};

MICROGPT_LOCAL inline std::unique_ptr<Backend> make_backend(const Model& model, const Placement& placement,
                                                            Launches launches,
                                                            const std::string& reason = {}) {
  require_operators_fit(model.config);
  const Gpu gpu = find_gpu(placement.device);
  const DeviceScope scope(gpu.index);
  return with_element(model.config.type, [&](auto element) -> std::unique_ptr<Backend> {
    return std::make_unique<OperatorBackend<decltype(element)>>(model, gpu, placement.stream, launches,
                                                                reason);
  });
}

}  // namespace microgpt::detail::operators
