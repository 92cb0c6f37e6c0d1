// The host's side of the grid kernel: planning it for a model and a GPU, and launching it.
#pragma once

#include <algorithm>
#include <climits>
#include <cstddef>
#include <type_traits>
#include <vector>

#include "microgpt_cuda/backends/grid/kernel.cuh"
#include "microgpt_cuda/backends/operators/forward.cuh"

namespace microgpt::detail::grid {

template <class T, bool Timed>
class MICROGPT_LOCAL Launcher {
 public:
  Launcher(const Config& config, const operators::Forward<T>& forward, const Gpu& gpu, cudaStream_t stream,
           const SharedLayout& layout, const Setup& setup)
      : times_(setup.times) {
    const GridOptions& options = setup.options;
    plan_.shared = layout;
    grid_ = {options.blocks > 0 ? options.blocks : gpu.multiprocessors,
             block_threads,
             static_cast<std::size_t>(plan_.shared.total()),
             stream,
             false,
             true};
    const int most = resident_blocks(grid_kernel<T, Timed>, grid_, gpu);
    if (grid_.blocks > most) {
      throw UnsupportedError(message("the grid kernel's ", grid_.blocks,
                                     " blocks must all run at once, and this GPU holds ", most));
    }
    describe(config, forward);
    cut_matrices(config);
    open_mailboxes(config);
    std::vector<int> ends = config.more_end_tokens;
    ends.push_back(config.end_token);
    end_tokens_ = upload(ends, stream);
    plan_.end_tokens = {end_tokens_.data(), static_cast<int>(ends.size())};
    pages_.make_room(pieces(config.context, page_size));
    fill_bytes(mail_.data(), 0, mail_.size(), stream);
    fill_bytes(cycles_.data(), 0, cycles_.size(), stream);
    constexpr double cycles_per_second = 2e9;
    plan_.patience = static_cast<long long>(std::min(options.timeout_seconds, 1e9) * cycles_per_second);
    plan_.delay = setup.delay;
    plan_.signals = signals_.data();
    surveys_.make_room(grid_.blocks);
    plan_.surveys = surveys_.data();
    plan_.cycles = cycles_.data();
    weight_bytes_ = static_cast<double>(config.parameters()) * sizeof(T) + 2e6 * config.layers;
    // Few heads leave most blocks out of attention, and a small head takes as long as one of 256 may.
    const double attending = std::min(grid_.blocks, config.heads * plan_.blocks_per_head);
    const int head_size = config.head_size() % 8 == 0 ? std::max(64, config.head_size()) : 256;
    position_bytes_ = 2.0 * config.layers * config.heads * head_size * sizeof(T) * grid_.blocks / attending;
  }

  /// Launches `job`, whose pages are on the host and which needs no `tokens`. Returns the most steps that it
  /// will make.
  int start(Steps<T> job) {
    // A tenth of a second's worth, on a GPU whose multiprocessors each read as slowly as any.
    constexpr double bytes_per_launch_and_block = 8e8;
    const double step_bytes = weight_bytes_ + position_bytes_ * (job.draw.position + job.count);
    job.count = static_cast<int>(std::clamp<double>(grid_.blocks * bytes_per_launch_and_block / step_bytes, 1,
                                                    std::min(job.count, most_steps)));
    job.pages = send_pages(job.pages, pieces(job.draw.position + job.count, page_size));
    job.tokens = tokens_.data();
    std::fill_n(job.tokens, job.count, not_drawn_yet);
    read_ = 0;
    signals().cancelled = signals().timed_out = 0;
    launch(grid_kernel<T, Timed>, grid_, plan_, job);
    if (Timed) add_times();
    fill_bytes(mail_.data(), 0, mail_.size(),
               grid_.stream);  // for the next launch, which it then never delays
    return job.count;
  }

  /// Waits for the launch's next token. False if it has ended without one.
  bool next(int& token) {
    const volatile int& slot = tokens_.data()[read_++];
    while (slot == not_drawn_yet && cudaStreamQuery(grid_.stream) == cudaErrorNotReady) continue;
    if (slot == not_drawn_yet) synchronize(grid_.stream);
    token = slot;
    if (token != not_drawn_yet) return true;
    if (signals().timed_out == 0) return false;
    throw DeviceError(
        "a block of the grid kernel gave up waiting for another; under a debugger or a sanitizer, raise the "
        "timeout or use the graph driver");
  }

  /// The launch ends after the step that is under way, or the next.
  void cancel() { signals().cancelled = 1; }

  /// Where its tokens go, which the GPU can read too.
  const int* tokens() const { return tokens_.data(); }

 private:
  static constexpr int most_steps = 1024;
  static constexpr int not_drawn_yet = no_token - 1;

  volatile Signals& signals() const { return *signals_.data(); }

  /// A session's change only once in a page's worth of steps.
  const int* send_pages(const int* pages, int count) {
    if (!std::equal(pages, pages + count, sent_pages_.begin(), sent_pages_.end())) {
      sent_pages_.clear();
      copy(pages_.data(), pages, count, grid_.stream);
      sent_pages_.assign(pages, pages + count);
    }
    return pages_.data();
  }

  void describe(const Config& config, const operators::Forward<T>& forward) {
    const operators::DeviceWeights<T>& weights = forward.weights();
    const operators::Layer<T>& first = weights.layers[0];
    plan_.layers = config.layers;
    plan_.width = config.width;
    plan_.inverse_width = 1 / static_cast<float>(config.width);
    plan_.heads = config.heads;
    plan_.kv_heads = config.kv_heads();
    plan_.group = config.heads / config.kv_heads();
    plan_.head_size = config.head_size();
    plan_.blocks_per_head = std::clamp(grid_.blocks / config.heads, 1, most_splits);
    plan_.log2_lanes = plan_.head_size % 8 != 0 || plan_.head_size > 128 ? 5 : plan_.head_size > 64 ? 4 : 3;
    plan_.log2_turn = (sizeof(T) == 2 ? 7 : 6) - plan_.log2_lanes;
    static_assert(HeadAttention<8, T>::turn == (sizeof(T) == 2 ? 16 : 8));
    plan_.activation = config.activation;
    plan_.score_scale = config.score_scale(0);
    plan_.scale_scores_by_layer = config.scale_scores_by_layer;
    plan_.embed = forward.embedding(weights.token_embedding.weights);
    plan_.rope = first.rope;
    plan_.layer_bytes = weights.layer_bytes;
    plan_.norms[0] = first.attention_norm;
    plan_.norms[1] = first.mlp_norm;
    plan_.norms[2] = weights.final_norm;
    const operators::Product<T> products[matrices] = {first.qkv, first.attention_output, first.mlp_up,
                                                      first.mlp_down, weights.head};
    std::copy_n(products, matrices, plan_.products);
  }

  void cut_matrices(const Config& config) {
    constexpr int unlimited_turns = Config::max_size / band_turn;
    for (int which = 0; which < matrices; ++which) {
      const operators::Product<T>& product = plan_.products[which];
      const bool gated = which == mlp_up && config.gated_mlp;
      const bool int4 = product.is_coded();
      plan_.cuts[which] =
          Cut(product.weights.rows / (gated ? 2 : 1), product.weights.columns, gated, int4 ? 0 : sizeof(T),
              int4 ? band_turn : RowPair<T>::turn, int4 ? unlimited_turns : RowPair<T>::most_turns,
              grid_.blocks, plan_.shared.ring.slot_bytes);
      if (which != head) plan_.layer_blocks = std::max(plan_.layer_blocks, plan_.cuts[which].busy_blocks);
    }
  }

  /// Goes through them twice: for their sizes, and then to place them.
  void open_mailboxes(const Config& config) {
    for (const Which which : {qkv, attention_output, mlp_up, mlp_down}) {
      const Cut& cut = plan_.cuts[which];
      plan_.posted[which] = cut.outputs + (is_update(which) ? grid_.blocks - cut.busy_blocks : 0);
    }
    for (const bool placing : {false, true}) {
      std::size_t used = 128;  // the alarm
      const auto open = [&](auto& mailbox, int size) {
        using Box = std::decay_t<decltype(mailbox)>;
        if (placing) mailbox = Box(mail_.data() + used);
        used += Box::bytes(size);
      };
      Mailboxes<T>& mail = plan_.mail;
      for (int which = 0; which < head; ++which) open(mail.outputs[which], plan_.posted[which]);
      open(mail.parts, config.heads * most_splits * warp::attention_part_size(config.head_size()));
      open(mail.attended, config.query_width());
      for (auto& end : mail.ends) open(end, 2 * grid_.blocks + 2);
      mail_.make_room(used);
    }
    plan_.alarm = reinterpret_cast<microgpt::grid::Alarm*>(mail_.data());
  }

  void add_times() {
    const std::vector<long long> counted = download(cycles_, grid_.stream);
    times_->stages.resize(Timer::count);
    for (int stage = 0; stage < Timer::count; ++stage)
      times_->stages[stage] = {Timer::names[stage], times_->stages[stage].cycles + counted[stage]};
    times_->steps += counted.back();
    fill_bytes(cycles_.data(), 0, cycles_.size(), grid_.stream);
  }

  StageTimes* times_;
  Plan<T> plan_{};
  Grid grid_;
  double weight_bytes_ = 0;    // that a step reads, with a layer's waits counted as 2 MB
  double position_bytes_ = 0;  // and for each position of the context
  Buffer<char> mail_;
  Buffer<int> end_tokens_;
  std::vector<int> sent_pages_;
  Buffer<int> pages_;
  Buffer<int, Memory::pinned> tokens_{most_steps};
  int read_ = 0;  // of those
  Buffer<block::RowSummary> surveys_;
  Buffer<Signals, Memory::pinned> signals_{1};
  Buffer<long long> cycles_{Timer::count + 1};
};

}  // namespace microgpt::detail::grid
