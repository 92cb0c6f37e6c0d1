// The host's side of the grid kernel: launching it, and reading its tokens while it runs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "microgpt_cuda/backends/grid/kernel.cuh"
#include "microgpt_cuda/backends/grid/planner.cuh"
#include "microgpt_cuda/runtime/backend.hpp"

namespace microgpt::detail::grid {

/// The GPU memory of the backend's that a launch uses. Any but the cache may be null.
template <class T>
struct Loan {
  T* cache;
  std::ptrdiff_t cache_stride;
  MatrixView<float> logits;
  MatrixView<float> scores;
  MatrixView<Tally> tallies;  ///< a row for each stream
};

/// A mask takes another way than on the operators.
inline bool has_tallies(const Row& row) { return row.draws && adjusts_logits(*row.options); }

inline bool is_steered(const std::vector<Row>& rows) {
  return std::any_of(rows.begin(), rows.end(), [](const Row& row) { return row.steer != nullptr; });
}

template <class T, bool Timed>
class MICROGPT_LOCAL Launcher {
 public:
  Launcher(const Model& model, const operators::DeviceWeights<T>& weights, const Card& card,
           const Layouts<T>& layouts, cudaStream_t stream, const Setup& setup)
      : config_(model.config),
        matrix_bytes_(matrix_bytes(model.config, model.weights)),
        layouts_(layouts),
        planner_(config_, weights, card, layouts, stream),
        grid_{card.blocks, card.threads(), 0, stream, false, true},
        times_(setup.times),
        masks_(model.config.vocabulary) {
    Plan<T>& plan = planner_.plan;
    constexpr double cycles_per_second = 2e9;
    plan.patience = static_cast<long long>(std::min(setup.options.timeout_seconds, 1e9) * cycles_per_second);
    plan.delay = setup.delay;
    plan.signals = signals_.data();
    signals().timed_out = 0;
    plan.cycles = cycles_.data();
    fill_bytes(cycles_.data(), 0, cycles_.size(), stream);
    fill_bytes(draft_memory_.data(), 0, 1, stream);
    planner_.clear_mailboxes(stream);
    pages_.make_room(pieces(config_.context, page_size));
    ids_.make_room(config_.context + 1);
  }

  /// The most tokens in a step.
  int most_rows() const { return layouts_.most_rows(); }

  /// Launches a step of `rows`, which have no more than `most_rows` tokens in all, and then goes on with what
  /// each draws. Returns the most tokens that it will make for each, from 1 to `most_tokens`.
  int start(const std::vector<Row>& rows, int most_tokens, const Loan<T>& loan) {
    forget_any_timeout();
    Job<T> job{};
    const int guesses = rows.size() == 1 ? most_guesses(rows[0]) : 0;
    const bool steered = is_steered(rows);
    job.tokens =
        affordable_tokens(rows, guesses, std::min(most_tokens, steered ? MaskPost::most_steps : max_tokens));
    job.first_rows = list_streams(job, rows, loan.tallies);
    if (steered) job.steering = masks_.start(rows);
    if (!steered && guesses > 0 && job.tokens > 1) job.drafting = drafting_for(rows[0], guesses);
    job.layout = layouts_.of(job.first_rows + (job.tokens > 1 ? guesses : 0), job.filters);
    job.steps_before = take_steps(job.tokens);
    job.cache = loan.cache;
    job.cache_stride = loan.cache_stride;
    job.logits = loan.logits;
    job.scores = loan.scores;
    job.drawn = {drawn_.data(), static_cast<int>(rows.size()), job.tokens, max_tokens};
    for (int stream = 0; stream < job.drawn.rows; ++stream)
      std::fill_n(job.drawn.row(stream), job.tokens, Drawn::not_yet);
    signals().cancelled = 0;
    grid_.shared_bytes = job.layout.total();
    launch(grid_kernel<T, Timed>, grid_, planner_.plan, job);
    if (Timed) add_times();
    return job.tokens;
  }

  /// Waits for a stream's token number `index`. False if the launch has ended without it.
  bool await(int stream, int index, Outcome& outcome) {
    const volatile int& slot = tokens(stream)[index];
    while (slot == Drawn::not_yet && cudaStreamQuery(grid_.stream) == cudaErrorNotReady) continue;
    if (slot == Drawn::not_yet) synchronize(grid_.stream);
    if (const int drawn = slot; drawn != Drawn::not_yet) {
      outcome.guessed = drawn >= Drawn::guessed;
      outcome.token = outcome.guessed ? drawn - Drawn::guessed : drawn;
      return true;
    }
    if (signals().timed_out == 0) return false;
    throw DeviceError(
        "a block of the grid kernel gave up waiting for another; under a debugger or a sanitizer, raise the "
        "timeout or use the graph driver");
  }

  /// Posts the masks of the next step of the launch, which has these `rows`.
  void steer(const std::vector<Row>& rows) { masks_.post(rows); }

  /// The launch ends after the step that is under way, or the next.
  void cancel() { signals().cancelled = 1; }

  /// Where a stream's tokens go, which the GPU can read too.
  const int* tokens(int stream) const { return drawn_.data() + stream * max_tokens; }

 private:
  static constexpr int max_tokens = 1024;
  /// What one more row adds to the time of a small model's step, as a share of it.
  static constexpr float row_cost = 0.07F;

  volatile Signals& signals() const { return *signals_.data(); }

  /// A wait may have given up even in a launch that made all its tokens. Its alarm must not stop the next.
  void forget_any_timeout() {
    if (signals().timed_out == 0) return;
    synchronize(grid_.stream);
    signals().timed_out = 0;
    steps_ = most_steps();  // which has the mailboxes and the alarm cleared
  }

  /// A tenth of a second's worth, on a GPU whose multiprocessors each read as slowly as any.
  int affordable_tokens(const std::vector<Row>& rows, int guesses, int wanted) const {
    constexpr double bytes_per_launch_and_block = 8e8;
    constexpr double bytes_per_layers_waits = 2e6;
    // Few heads leave most blocks out of attention. A small head takes as long as a whole slice, and one that
    // is read an element at a time takes far longer.
    const AttentionShape& attention = layouts_.attention();
    const int head_bytes =
        attention.slices() * PageAttention<T>::slice * (attention.head_size % 8 == 0 ? sizeof(T) : 16);
    const double position_bytes = 2.0 * config_.layers * head_bytes * (1 + guesses) *
                                  std::max(attention.bundles(), grid_.blocks / attention.most_splits);
    double step_bytes = matrix_bytes_ + bytes_per_layers_waits * config_.layers;
    for (const Row& row : rows) step_bytes += position_bytes * (row.end() + wanted);
    return static_cast<int>(std::clamp<double>(grid_.blocks * bytes_per_launch_and_block / step_bytes, 1,
                                               std::min(wanted, most_steps())));
  }

  /// Fills in the streams and the first step, and gives its number of rows.
  int list_streams(Job<T>& job, const std::vector<Row>& rows, MatrixView<Tally> tallies) {
    const auto pages_of = [&](const Row& row) { return pieces(row.end() + job.tokens - 1, page_size); };
    tables_.clear();
    for (const Row& row : rows) tables_.insert(tables_.end(), row.pages, row.pages + pages_of(row));
    const int* table = send_tables();
    int fed = 0;
    for (int stream = 0; stream < static_cast<int>(rows.size()); ++stream) {
      const Row& row = rows[stream];
      const Sampling sampling = row.draws ? row.options->sampling : Sampling{0};
      job.streams[stream] = {table,
                             row.end() - 1,
                             row.sample,
                             sampling,
                             penalties_of(*row.options),
                             has_tallies(row) ? tallies.row(stream) : nullptr,
                             row.steer != nullptr};
      job.filters = job.filters || sampling.filters();
      table += pages_of(row);
      for (int i = 0; i < row.count; ++i)
        job.first_step.rows[fed++] = {stream, row.ids[row.position + i], row.position + i, i};
    }
    return fed;
  }

  /// A session's change only once in a page's worth of steps.
  const int* send_tables() {
    if (tables_ != sent_tables_) {
      sent_tables_.clear();
      if (tables_.size() > pages_.size()) pages_.make_room(2 * tables_.size());
      copy(pages_.data(), tables_.data(), tables_.size(), grid_.stream);
      sent_tables_ = tables_;
    }
    return pages_.data();
  }

  int most_guesses(const Row& row) const {
    if (row.options->mask) return 0;
    return std::min(row.options->draft.value_or(max_step_rows), most_rows() - 1);
  }

  Drafting drafting_for(const Row& row, int most) {
    copy(ids_.data(), row.ids, row.end(), grid_.stream);
    return {most, row.options->draft ? 0 : row_cost, ids_.data(), draft_memory_.data()};
  }

  /// That the mailboxes can tell apart.
  int most_steps() const { return std::min((1 << (32 - update_bits)) - 1, most_rounds / config_.layers); }

  /// The steps count on from launch to launch, so the mailboxes are cleared only when the numbers run out.
  unsigned take_steps(int count) {
    if (steps_ + count > most_steps()) {
      planner_.clear_mailboxes(grid_.stream);
      steps_ = 0;
    }
    return std::exchange(steps_, steps_ + count);
  }

  void add_times() {
    const std::vector<long long> counted = download(cycles_, grid_.stream);
    times_->stages.resize(Timer::count);
    for (int stage = 0; stage < Timer::count; ++stage)
      times_->stages[stage] = {Timer::names[stage], times_->stages[stage].cycles + counted[stage]};
    times_->steps += counted.back();
    fill_bytes(cycles_.data(), 0, cycles_.size(), grid_.stream);
  }

  const Config& config_;
  double matrix_bytes_;
  Layouts<T> layouts_;
  Planner<T> planner_;
  Grid grid_;
  StageTimes* times_;
  MaskPost masks_;
  int steps_ = 0;            // since the mailboxes were cleared, at most
  std::vector<int> tables_;  // the streams' pages, one after another
  std::vector<int> sent_tables_;
  Buffer<int> pages_;
  Buffer<int> ids_;
  Buffer<drafts::Memory> draft_memory_{1};
  Buffer<int, Memory::pinned> drawn_{max_step_rows * max_tokens};
  Buffer<Signals, Memory::pinned> signals_{1};
  Buffer<long long> cycles_{Timer::count + 1};
};

}  // namespace microgpt::detail::grid
