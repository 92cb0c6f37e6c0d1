// The host's side of the block kernel.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "microgpt_cuda/micro/block/kernel.cuh"
#include "microgpt_cuda/micro/gpu_kernel.cuh"

namespace microgpt::detail {

/// What a step costs one block, in floats read: it reads some 20 billion a second, and a layer's barriers
/// take as long as 32,768.
inline std::int64_t cost_of_block_step(const Config& config) {
  return config.parameters() + config.cache_size() + std::int64_t{32768} * config.layers;
}

template <class Sizes>
class MICROGPT_LOCAL BlockLauncher final : public GpuKernel {
 public:
  BlockLauncher(const Model& model, const Gpu& gpu, cudaStream_t callers_stream, Sizes sizes)
      : GpuKernel(model, gpu, callers_stream),
        config_(model.config),
        sizes_(sizes),
        layout_(BlockLayout::of(config_, sizes, gpu.shared_memory)),
        weights_(upload(layout_.pack(model.weights), stream())) {
    capacity_ = {(1 << 29) / cost_of_block_step(config_), resident_blocks(block_kernel<Sizes>, grid(1), gpu)};
    info.driver = "persistent";
    info.kernel = "block";
  }

 private:
  Grid grid(int streams) const { return {streams, sizes_.threads, layout_.shared_bytes(), stream()}; }

  void run(const Job& job, const Report& /*report*/) override {
    if (layout_.shared_state == 0)
      spare_state_.make_room(static_cast<std::size_t>(job.streams) * layout_.state_size);
    launch(block_kernel<Sizes>, grid(job.streams), config_, sizes_, layout_, weights_.data(),
           spare_state_.data(), job);
  }

  Config config_;
  Sizes sizes_;
  BlockLayout layout_;
  Buffer<float> weights_;
  Buffer<float> spare_state_;
};

/// The kernel with the first of the usual `Widths` that fits, or else with run-time sizes.
template <int Width = 0, int... Widths>
MICROGPT_LOCAL std::unique_ptr<Kernel> make_sized_block_kernel(const Model& model, const Placement& placement,
                                                               const Gpu& gpu) {
  const Config& config = model.config;
  if constexpr (Width > 0) {
    const UsualSizes<Width> sizes{config.heads, config.head_size()};
    const bool fits = config.width == Width && sizes.takes_heads() && config.mlp_width == sizes.mlp_width &&
                      BlockLayout::of(config, sizes, gpu.shared_memory).suits(sizes);
    return fits ? make_kernel<BlockLauncher<UsualSizes<Width>>>(model, placement, sizes)
                : make_sized_block_kernel<Widths...>(model, placement, gpu);
  } else {
    const int rows = std::max({3 * config.width, config.mlp_width, config.vocabulary});
    const int warps = std::max(config.heads, pieces(rows, Tiles<lanes_for_width>::rows));
    const AnySizes sizes{config.heads,     config.head_size(),
                         config.width,     3 * config.width,
                         config.mlp_width, std::min(warps * warp::size, most_block_threads)};
    return make_kernel<BlockLauncher<AnySizes>>(model, placement, sizes);
  }
}

MICROGPT_LOCAL inline std::unique_ptr<Kernel> make_block_kernel(const Model& model,
                                                                const Placement& placement) {
  const Gpu gpu = find_gpu(placement.device);
  const Config& config = model.config;
  require_microgpt(config, "block");
  // A sample is never cut across launches, so the longest must end well inside a second.
  if (config.parameters() > 1 << 23 || cost_of_block_step(config) * config.context > std::int64_t{1} << 32) {
    throw UnsupportedError(message("a model of ", config.parameters(), " parameters and context ",
                                   config.context, " is too large for the block kernel"));
  }
  return make_sized_block_kernel<16, 32, 64>(model, placement, gpu);
}

}  // namespace microgpt::detail
