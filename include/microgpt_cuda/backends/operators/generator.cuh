// The token loop for up to 16 samples at once.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "microgpt_cuda/backends/operators/loop.cuh"
#include "microgpt_cuda/backends/operators/prefill.cuh"
#include "microgpt_cuda/micro/job.hpp"
#include "microgpt_cuda/ops/sample.cuh"

namespace microgpt::detail::operators {

/// How a step reaches the GPU.
enum class Stepping {
  launches,    ///< one for each operation, and then the host waits for the token
  graph,       ///< as one graph, while the step before it still runs
  persistent,  ///< many in one launch, of one sample at a time
  automatic,   ///< persistent for a few samples, and else a graph
};

/// As in DriverInfo.
constexpr const char* driver_name(Stepping stepping) {
  switch (stepping) {
    case Stepping::launches:
      return "naive";
    case Stepping::graph:
      return "graph";
    case Stepping::persistent:
      return "persistent";
    case Stepping::automatic:
      break;
  }
  return "auto";
}

template <class T>
class MICROGPT_LOCAL Generator {
 public:
  Generator(const Config& config, Forward<T>& forward, Prefill<T>& prefill, cudaStream_t stream)
      : config_(config), forward_(forward), prefill_(prefill), stream_(stream), cache_(config) {
    std::vector<int> ends = config.more_end_tokens;
    ends.push_back(config.end_token);
    end_tokens_ = upload(ends, stream);
  }

  /// Feeds the prompts of `job`, which are on the host, and enqueues each sample's first token. The GPU must
  /// be able to write to the job's rows. Returns the most steps that can follow.
  int begin(const Job& job, float repetition_penalty) {
    Batch batch{};
    std::vector<Piece> prompts;
    std::vector<int> lengths;
    int steps = 0;
    longest_ = 0;
    for (int sample = 0; sample < job.samples; ++sample) {
      const Cursor cursor = Cursor::at_start(job, sample);
      prompts.push_back({job.prompt_ids + cursor.prompt_start, cursor.prompt_length, sample});
      lengths.push_back(cursor.last_position + 1);
      batch.positions[sample] = cursor.prompt_length - 1;
      batch.draws[sample] = {job.first_sample + sample, cursor.prompt_length - 1};
      batch.last_positions[sample] = cursor.last_position;
      batch.rows[sample] = job.row(sample);
      steps = std::max(steps, lengths.back() - cursor.prompt_length);
      longest_ = std::max(longest_, cursor.prompt_length);
    }
    capacity_ = std::min(config_.context,
                         round_up(*std::max_element(lengths.begin(), lengths.end()), attention_span));
    cache_.assign(lengths, stream_);
    copy(batch_.data(), &batch, 1, stream_);
    prepare(job, repetition_penalty);
    // Each prompt goes through alone, so that its sums do not depend on the others.
    for (const Piece& prompt : prompts) feed(prompt);
    forward_.reserve(job.samples, capacity_, ops::workspace_bytes(sample_), stream_);
    draw(stream_);
    return steps;
  }

  /// Makes up to `steps` steps, until every sample is done or `go_on`, if there is one, says no. The last may
  /// still be running.
  void decode(int steps, Stepping stepping, const std::function<bool()>& go_on) {
    check(cudaEventRecord(finished_[1].get(), stream_), "record an event");
    for (int step = 0; step < steps; ++step) {
      if (stepping == Stepping::graph) {
        check(cudaGraphLaunch(graph_for(longest_ + step + 1), stream_), "launch a graph");
        check(cudaEventRecord(finished_[step % 2].get(), stream_), "record an event");
        check(cudaEventSynchronize(finished_[1 - step % 2].get()), "finish the GPU's work");
      } else {
        synchronize(stream_);
      }
      if ((go_on && !go_on()) || *running_.data() == 0) return;
      if (stepping == Stepping::launches) enqueue_step(longest_ + step + 1, stream_);
    }
  }

  /// The same for one sample, by a persistent kernel.
  void decode(int steps, Loop<T>& loop, const std::function<bool()>& go_on) {
    loop.run(describe(steps, cache_, logits_.data(), sample_.sampling, penalty_), longest_ + steps, go_on);
  }

  /// Feeds one token to another cache by a persistent kernel, for its `logits`.
  void step(int id, int position, const Cache<T>& cache, float* logits, Loop<T>& loop) {
    Batch batch{};
    batch.ids[0] = id;
    batch.positions[0] = batch.last_positions[0] = position;
    batch.rows[0] = batch_.data()->drawn;
    copy(batch_.data(), &batch, 1, stream_);
    loop.run(describe(1, cache, logits, {0}, {}), position + 1, {});
  }

 private:
  EndTokens end_tokens() const { return {end_tokens_.data(), static_cast<int>(end_tokens_.size())}; }

  Steps<T> describe(int count, const Cache<T>& cache, float* logits, const Sampling& sampling,
                    Penalty penalty) const {
    const PagedCache<T> first = cache.layer(0);
    return {count,  batch_.data(), first.keys.data, first.values.data, cache.layer_stride(),
            logits, sampling,      penalty,         end_tokens(),      running_.data()};
  }

  void prepare(const Job& job, float repetition_penalty) {
    const int stride = padded(config_.vocabulary);
    const std::size_t size = static_cast<std::size_t>(job.samples) * stride;
    logits_.make_room(size);
    sample_ = {batch_.data()->drawn,
               {logits_.data(), job.samples, config_.vocabulary, stride},
               job.sampling,
               batch_.data()->draws};
    if (job.sampling.temperature == 0) sample_.sampling = {0};  // so that a new seed needs no new graph
    penalty_ = {};
    if (repetition_penalty == 1) return;
    seen_.make_room(size);
    fill_bytes(seen_.data(), 0, size, stream_);
    penalty_ = {{seen_.data(), job.samples, config_.vocabulary, stride}, repetition_penalty};
  }

  MatrixView<float> logits(int first, int count) const {
    const MatrixView<float> all{logits_.data(), sample_.logits.rows, config_.vocabulary,
                                sample_.logits.stride};
    return {all.row(first), count, all.columns, all.stride};
  }

  void feed(const Piece& prompt) {
    Penalty own = penalty_;
    if (own.seen.data != nullptr) {
      own.seen.data = penalty_.seen.row(prompt.sequence);
      prompt_.make_room(prompt.count);
      copy(prompt_.data(), prompt.ids, prompt.count, stream_);
      launch(mark_seen_kernel<>, {1, row_threads, 0, stream_}, own.seen.data, prompt_.data(), prompt.count);
    }
    prefill_.feed(prompt, cache_, logits(prompt.sequence, 1), own, stream_);
  }

  void draw(cudaStream_t stream) {
    ops::sample(sample_, forward_.context(stream));
    launch_in(forward_.context(stream), advance_kernel<>, {1, warp::size}, batch_.data(), sample_.logits.rows,
              end_tokens(), penalty_, running_.data());
  }

  /// No sample's position reaches `context`.
  void enqueue_step(int context, cudaStream_t stream) {
    const int samples = sample_.logits.rows;
    forward_.run(
        {samples, batch_.data()->ids, batch_.data()->positions, nullptr, std::min(context, capacity_)},
        cache_, stream);
    forward_.head(logits(0, samples), 0, penalty_, stream);
    draw(stream);
  }

  /// Attention takes more blocks as the context grows, so there is a graph for each doubling of it.
  cudaGraphExec_t graph_for(int context) {
    const auto [temperature, top_k, top_p, seed] = sample_.sampling;
    const Key key{cache_.layout(),
                  forward_.moves(),
                  logits_.data(),
                  penalty_.seen.data,
                  penalty_.factor,
                  temperature,
                  top_k,
                  top_p,
                  seed,
                  capacity_};
    if (key != key_) graphs_.clear();
    key_ = key;
    int bound = attention_span;
    while (bound < context) bound *= 2;
    Graph& graph = graphs_[bound];
    if (!graph) graph = capture([&](cudaStream_t recording) { enqueue_step(bound, recording); });
    return graph.get();
  }

  /// Everything that a step's launches hold.
  using Key = std::tuple<decltype(std::declval<Cache<T>>().layout()), int, float*, std::uint8_t*, float,
                         float, int, float, std::uint64_t, int>;

  const Config& config_;
  Forward<T>& forward_;
  Prefill<T>& prefill_;
  cudaStream_t stream_;
  Cache<T> cache_;
  int longest_ = 0;   // prompt
  int capacity_ = 0;  // no sample reaches this position; it is rounded up so that graphs can be kept
  ops::Sample<float> sample_;
  Penalty penalty_;
  Buffer<Batch> batch_{1};
  Buffer<int, Memory::pinned> running_{1};
  Buffer<int> end_tokens_;
  Buffer<int> prompt_;
  Buffer<float> logits_;
  Buffer<std::uint8_t> seen_;
  Event finished_[2] = {make_event(), make_event()};
  Key key_;
  std::map<int, Graph> graphs_;
};

}  // namespace microgpt::detail::operators
