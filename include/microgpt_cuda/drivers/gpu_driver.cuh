// The host side that the small models' GPU drivers share: cutting a request into jobs, and moving their data.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "microgpt_cuda/core/size.hpp"
#include "microgpt_cuda/drivers/on_gpu.cuh"

namespace microgpt::detail {

class MICROGPT_LOCAL GpuDriver : public OnGpu {
 public:
  /// The GPU works on the next job while `sink` reads the last one.
  void generate(const Request& request, const Sink& sink) final {
    if (request.eager) return generate_eagerly(request, sink);
    std::uint64_t started = 0;
    const auto start_next = [&](Transfer& transfer) {
      transfer.job = next_job(request, started, most_tokens_in_transfer);
      if (transfer.job.samples > 0) start(transfer, started);
      started += transfer.job.samples;
    };
    upload_prompts(request);
    start_next(transfers_[0]);
    for (int turn = 0; transfers_[turn].job.samples > 0; turn = 1 - turn) {
      start_next(transfers_[1 - turn]);
      check(cudaEventSynchronize(transfers_[turn].arrived.get()), "finish the GPU's work");
      if (sink(transfers_[turn].job) == Next::nothing) break;
    }
    synchronize(stream());
  }

  void generate_into(const Request& request, int* tokens) final {
    const DeviceScope scope(device());
    if (request.samples > 0) accept_buffer(tokens, "the tokens' buffer");
    run_all(request, tokens, nullptr);
    synchronize(stream());
  }

  Matrix logits(const Request& request) final {
    const DeviceScope scope(device());
    Matrix result(static_cast<int>(request.prompt_ids.size()), vocabulary_);
    copy_rows(result.values.data(), result.columns, make_logits(request), stream());
    synchronize(stream());
    return result;
  }

  void logits_into(const Request& request, MatrixView<float> out) final {
    const DeviceScope scope(device());
    accept_buffer(out.data, "the logits' buffer");
    copy_rows(out.data, out.stride, make_logits(request), stream());
    synchronize(stream());
  }

  std::unique_ptr<Sequence> open(int context) final { return std::make_unique<Recomputed>(*this, context); }

 protected:
  /// `gpu` must be current.
  GpuDriver(const Model& model, const Gpu& gpu, cudaStream_t stream)
      : OnGpu(gpu, stream), vocabulary_(model.config.vocabulary) {}

  /// Does `job`, whose pointers are to GPU memory, on `stream()`. It may return before the GPU is done.
  /// One that waits between steps calls `report` there.
  virtual void run(const Job& job, const Report& report) = 0;

  /// How large a job may be. Each driver sets this when it is made.
  struct Capacity {
    /// Of one stream. Far below a second's worth, so that cancelling is prompt and no display watchdog fires.
    std::int64_t steps = 1;
    int streams = 1;  ///< that the GPU can run at once
  } capacity_;

 private:
  /// 16 MB, which bounds the memory for any number of samples.
  static constexpr int most_tokens_in_transfer = 1 << 22;

  /// These kernels keep their caches on the chip, where nothing outlasts a launch. Their models are so small
  /// that a sequence can start over at each call.
  class Recomputed final : public Sequence {
   public:
    Recomputed(Driver& driver, int context) : driver_(driver) { request_.context = context; }

    std::vector<float> feed(const std::vector<int>& ids, int /*known*/) override {
      request_.prompt_ids = ids;
      const Matrix all = driver_.logits(request_);
      return {all.row(all.rows - 1), all.row(all.rows)};
    }

   private:
    Driver& driver_;
    Request request_;
  };

  /// A job on its way to the host.
  struct Transfer {
    Job job;
    Buffer<int, Memory::pinned> tokens;
    Event arrived = make_event();
  };

  /// The job that follows `done` samples, with pointers to the host.
  Job next_job(const Request& request, std::uint64_t done, int most_tokens) const {
    const auto streams = static_cast<int>(std::min<std::uint64_t>(request.parallelism(), capacity_.streams));
    const auto steps_per_sample = std::min<std::int64_t>(
        request.context, static_cast<std::int64_t>(request.prompt_ids.size()) + request.max_tokens - 1);
    const std::int64_t samples = streams * std::max<std::int64_t>(1, capacity_.steps / steps_per_sample);
    Job job = request.job(
        done, static_cast<int>(std::min<std::int64_t>(samples, pieces(most_tokens, request.max_tokens))));
    job.streams = std::min(streams, job.samples);
    return job;
  }

  void upload_prompts(const Request& request) {
    if (penalizes(request)) {
      throw UnsupportedError(
          "the " + info.kernel +
          " kernel has no repetition penalty, which the grid kernel and the graph driver have");
    }
    const DeviceScope scope(device());
    const auto send = [&](Buffer<int>& to, const std::vector<int>& from) {
      to.make_room(from.size());
      if (!from.empty()) copy(to.data(), from.data(), from.size(), stream());
    };
    send(prompt_ids_, request.prompt_ids);
    send(prompt_starts_, request.prompt_starts);
  }

  /// Runs `job`, which follows `done` samples, with its pointers moved to the GPU.
  void run_on_device(Job job, std::uint64_t done, int* tokens, float* logits, const Report& report = {}) {
    job.prompt_ids = prompt_ids_.data();
    if (job.prompt_starts != nullptr) job.prompt_starts = prompt_starts_.data() + done;
    job.tokens = tokens;
    job.logits = logits;
    run(job, report);
  }

  void run_all(const Request& request, int* tokens, float* logits) {
    upload_prompts(request);
    for (std::uint64_t done = 0; done < request.samples;) {
      const Job job = next_job(request, done, 1 << 30);
      run_on_device(job, done, tokens + done * request.max_tokens, logits);
      done += job.samples;
    }
  }

  /// A cancelled launch still runs to its end, so a job here has only one sample for each stream.
  void generate_eagerly(const Request& request, const Sink& sink) {
    upload_prompts(request);
    const auto one_each = [&](std::uint64_t done) {
      Job job = next_job(request, done, most_tokens_in_transfer);
      job.samples = job.streams;
      return job;
    };
    generate_in_place(request, /*eager=*/true, sink, one_each,
                      [&](const Job& job, std::uint64_t done, const Report& report) {
                        run_on_device(job, done, job.tokens, nullptr, report);
                      });
  }

  /// Enqueues the logits, into memory that lasts until the next call.
  MatrixView<float> make_logits(const Request& request) {
    logits_.make_room(request.prompt_ids.size() * vocabulary_);
    tokens_.make_room(request.samples);
    run_all(request, tokens_.data(), logits_.data());
    return {logits_.data(), static_cast<int>(request.prompt_ids.size()), vocabulary_};
  }

  void start(Transfer& transfer, std::uint64_t done) {
    const DeviceScope scope(device());
    const auto count = static_cast<std::size_t>(transfer.job.samples) * transfer.job.max_tokens;
    tokens_.make_room(count);
    transfer.tokens.make_room(count);
    transfer.job.tokens = transfer.tokens.data();
    run_on_device(transfer.job, done, tokens_.data(), nullptr);
    copy(transfer.tokens.data(), tokens_.data(), count, stream());
    check(cudaEventRecord(transfer.arrived.get(), stream()), "record an event");
  }

  int vocabulary_;
  Buffer<int> prompt_ids_;
  Buffer<int> prompt_starts_;
  Buffer<int> tokens_;
  Buffer<float> logits_;
  Transfer transfers_[2];
};

}  // namespace microgpt::detail
