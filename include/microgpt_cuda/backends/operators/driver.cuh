// The GPU drivers for any model. All feed prompts through the operators, and differ in how they make the
// steps after.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <vector>

#include "microgpt_cuda/backends/operators/generator.cuh"
#include "microgpt_cuda/drivers/on_gpu.cuh"

namespace microgpt::detail::operators {

template <class T>
class MICROGPT_LOCAL GeneralDriver final : public OnGpu {
 public:
  /// `make_loop` is for the kinds of stepping that have a persistent kernel.
  GeneralDriver(const Model& model, const Gpu& gpu, cudaStream_t callers_stream, Stepping stepping,
                const MakeLoop<T>& make_loop = {})
      : OnGpu(gpu, callers_stream),
        config_(model.config),
        stepping_(stepping),
        forward_(model, stream(), stepping != Stepping::launches),
        generator_(config_, forward_, prefill_, stream()),
        loop_(make_loop ? make_loop(forward_, stream()) : nullptr) {
    choose(1);
  }

  void generate(const Request& request, const Sink& sink) override {
    // A batch can take seconds, and a sample that is complete need not wait for the rest.
    generate_in_place(
        request, request.eager || batch_size(request) > 1, sink,
        [&](std::uint64_t done) { return request.job(done, batch_size(request)); },
        [&](const Job& job, std::uint64_t /*done*/, const Report& report) { run(job, request, report); });
  }

  void generate_into(const Request& request, int* tokens) override {
    const DeviceScope scope(device());
    if (request.samples > 0) accept_buffer(tokens, "the tokens' buffer");
    for (std::uint64_t done = 0; done < request.samples; done += batch_size(request)) {
      Job job = request.job(done, batch_size(request));
      job.tokens = tokens + done * request.max_tokens;
      run(job, request, {});
    }
    synchronize(stream());
  }

  Matrix logits(const Request& request) override {
    Matrix result(static_cast<int>(request.prompt_ids.size()), config_.vocabulary);
    for_each_logits(request, [&](int first, MatrixView<float> some) {
      copy_rows(result.row(first), result.columns, some, stream());
    });
    return result;
  }

  void logits_into(const Request& request, MatrixView<float> out) override {
    const DeviceScope scope(device());
    if (out.rows > 0) accept_buffer(out.data, "the logits' buffer");
    feed_prompts(request, [&](int done, int count) {
      forward_.head({out.row(done), count, out.columns, out.stride}, 0, {}, stream());
    });
  }

  void stream_logits(const Request& request, const LogitsSink& sink) override {
    int callers_device = 0;
    check(cudaGetDevice(&callers_device), "find the current GPU");
    bool wanted = true;
    for_each_logits(request, [&](int /*first*/, MatrixView<float> some) {
      if (!wanted) return;
      Matrix rows(some.rows, some.columns);
      copy_rows(rows.row(0), rows.columns, some, stream());
      synchronize(stream());
      const DeviceScope for_callbacks(callers_device);
      wanted = sink(rows);
    });
  }

  std::vector<double> log_probabilities(const Request& request, const std::vector<int>& targets) override {
    if (targets.empty()) return {};
    const DeviceScope scope(device());
    const Buffer<int> wanted = upload(targets, stream());
    const Buffer<float> found(targets.size());
    for_each_logits(request, [&](int first, MatrixView<float> some) {
      launch(log_probability_kernel<>, {some.rows, row_threads, sizeof(block::ReduceScratch), stream()},
             found.data() + first, some, wanted.data() + first);
    });
    const std::vector<float> result = download(found, stream());
    return {result.begin(), result.end()};
  }

  std::unique_ptr<Sequence> open(int context) override {
    const DeviceScope scope(device());
    return std::make_unique<Kept>(*this, context);
  }

 private:
  /// A sequence with a cache of its own.
  class Kept final : public Sequence {
   public:
    Kept(GeneralDriver& driver, int context)
        : driver_(driver), cache_(driver.config_), logits_(driver.config_.vocabulary) {
      cache_.assign({context}, driver.stream());
    }

    std::vector<float> feed(const std::vector<int>& ids, int known) override {
      const DeviceScope scope(driver_.device());
      const Piece piece{ids.data() + known, static_cast<int>(ids.size()) - known, 0, known};
      if (piece.count == 1 && driver_.loop_) {
        driver_.generator_.step(ids.back(), known, cache_, logits_.data(), *driver_.loop_);
      } else {
        driver_.prefill_.feed(piece, cache_, {logits_.data(), 1, driver_.config_.vocabulary}, {},
                              driver_.stream());
        driver_.info.notice = driver_.forward_.notice();
      }
      return download(logits_, driver_.stream());
    }

   private:
    GeneralDriver& driver_;
    Cache<T> cache_;
    Buffer<float> logits_;
  };

  /// From this many samples at once, a graph's batch outruns the persistent kernel's one sample after
  /// another.
  static constexpr std::uint64_t samples_for_a_batch = 3;

  Stepping stepping_for(std::uint64_t samples) const {
    if (stepping_ != Stepping::automatic) return stepping_;
    return samples < samples_for_a_batch ? Stepping::persistent : Stepping::graph;
  }

  int batch_size(const Request& request) const {
    if (stepping_for(request.parallelism()) != Stepping::graph) return 1;
    return static_cast<int>(std::min<std::uint64_t>(request.parallelism(), max_batch));
  }

  /// Says in `info` what runs so many samples at once.
  Stepping choose(std::uint64_t samples) {
    const Stepping stepping = stepping_for(samples);
    info.driver = driver_name(stepping);
    info.kernel = stepping == Stepping::persistent ? "grid" : "";
    if (stepping_ == Stepping::automatic)
      info.reason = stepping == Stepping::graph ? fastest_for_many : fastest_for_few;
    return stepping;
  }

  void run(const Job& job, const Request& request, const Report& go_on) {
    const Stepping stepping = choose(request.parallelism());
    const int steps = generator_.begin(job, request.repetition_penalty);
    info.notice = forward_.notice();
    stepping == Stepping::persistent ? generator_.decode(steps, *loop_, go_on)
                                     : generator_.decode(steps, stepping, go_on);
  }

  /// Feeds the prompts side by side, as Prefill::feed does, in groups that bound the cache. Waits for the
  /// stream.
  template <class AfterPass>
  void feed_prompts(const Request& request, AfterPass after_pass) {
    const Job job = request.job(0, static_cast<int>(request.samples));
    for (int sample = 0; sample < job.samples;) {
      const int before = Cursor::at_start(job, sample).prompt_start;
      std::vector<Piece> prompts;
      std::vector<int> lengths;
      for (int room = Prefill<T>::most_tokens; sample < job.samples; ++sample) {
        const Cursor cursor = Cursor::at_start(job, sample);
        room -= round_up(cursor.prompt_length, Cache<T>::page_size);
        if (room < 0 && !prompts.empty()) break;
        prompts.push_back(
            {job.prompt_ids + cursor.prompt_start, cursor.prompt_length, static_cast<int>(prompts.size())});
        lengths.push_back(cursor.prompt_length);
      }
      cache_.assign(lengths, stream());
      prefill_.feed(prompts, cache_, stream(),
                    [&](int done, int count) { after_pass(before + done, count); });
    }
    info.notice = forward_.notice();
    synchronize(stream());
  }

  /// Calls `use(first_row, logits)` for a few hundred of the prompts' tokens at a time, which bounds the
  /// memory.
  template <class Use>
  void for_each_logits(const Request& request, Use use) {
    constexpr int most_rows = 256;
    const DeviceScope scope(device());
    const int stride = padded(config_.vocabulary);
    logits_.make_room(std::min<std::size_t>(most_rows, request.prompt_ids.size()) * stride);
    feed_prompts(request, [&](int done, int count) {
      for (int first = 0; first < count; first += most_rows) {
        const MatrixView<float> some{logits_.data(), std::min(most_rows, count - first), config_.vocabulary,
                                     stride};
        forward_.head(some, first, {}, stream());
        use(done + first, some);
      }
    });
  }

  const Config& config_;
  Stepping stepping_;
  Forward<T> forward_;
  Prefill<T> prefill_{forward_};
  Generator<T> generator_;
  std::unique_ptr<Loop<T>> loop_;
  Cache<T> cache_{config_};  // for prompts that are only fed
  Buffer<float> logits_;
};

MICROGPT_LOCAL inline std::unique_ptr<Driver> make_driver(const Model& model, const Placement& placement,
                                                          Stepping stepping) {
  require_operators_fit(model.config);
  return with_element(model.config.type, [&](auto element) {
    return make_gpu_driver<GeneralDriver<decltype(element)>>(model, placement, stepping);
  });
}

}  // namespace microgpt::detail::operators
