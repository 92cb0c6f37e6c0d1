// The device functions, operators and GPU drivers of 0.1.0.
#include <cstdio>
#include <exception>
#include <vector>

#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/core/resources.cuh"
#include "microgpt_cuda/decoder.cuh"
#include "microgpt_cuda/drivers/best.cuh"
#include "microgpt_cuda/drivers/graph.cuh"
#include "microgpt_cuda/drivers/naive.cuh"
#include "microgpt_cuda/drivers/warp.cuh"
#include "microgpt_cuda/engine.hpp"
#include "microgpt_cuda/grid/watch.cuh"
#include "microgpt_cuda/io/load.hpp"
#include "microgpt_cuda/ops/linear.cuh"
#include "microgpt_cuda/ops/linear_w4.cuh"
#include "microgpt_cuda/ops/quantize.hpp"
#include "microgpt_cuda/warp/rmsnorm.cuh"

using namespace microgpt;

namespace {

__global__ void normalize(float* rows) {
  float* row = rows + 16 * warp::index();
  warp::rmsnorm(row, row, Fixed<16>{}, 1e-5F);
}

__global__ void decode(Decoder<>::View view, int banned, int* tokens) {
  Decoder<> decoder(view, *shared_memory<Decoder<>::State>());
  int token = view.config.start_token;
  for (int i = 0; i < 4; ++i) {
    float* logits = decoder.feed(token);
    if (warp::lane() == 0) logits[banned] = -HUGE_VALF;
    __syncwarp();
    token = decoder.draw(Sampling{0.8F}, 1);
    if (warp::lane() == 0) tokens[i] = token;
  }
}

__global__ void wait_in_vain(grid::Alarm* alarm, int* failed) {
  grid::Watch watch(alarm, 100'000);
  watch.wait_until([] { return false; });
  *failed = watch.failed() ? 1 : 0;
}

void call_device_functions(const Model& model) {
  const auto rows = upload(std::vector<float>(4 * 16, 3.0F));
  launch(normalize, {1, 4 * 32}, rows.data());
  std::printf("rmsnorm %.3f\n", download(rows)[0]);

  const DeviceModel<> on_gpu(model);
  const Buffer<int> tokens(4);
  launch(decode, {1, 32, sizeof(Decoder<>::State)}, on_gpu.view(), 0, tokens.data());
  std::printf("decoder %s\n", model.tokenizer.decode(download(tokens)).c_str());

  const auto alarm = upload(std::vector<grid::Alarm>(1));
  launch(wait_in_vain, {1, 1}, alarm.data(), tokens.data());
  std::printf("watch %d\n", download(tokens)[0]);
}

void call_operators() {
  const int m = 2, n = 16, k = 128;
  const std::vector<float> weights(n * k, 0.25F);
  const auto x = upload(std::vector<Half>(m * k, from_float<Half>(0.5F)));
  const auto dense = upload(std::vector<Half>(n * k, from_float<Half>(0.25F)));
  const Buffer<Half> y(m * n);
  const Buffer<char> workspace(1 << 20);
  const ops::Context context{nullptr, {workspace.data(), workspace.size()}};
  const ops::Linear<Half> op{{y.data(), m, n}, {x.data(), m, k}, {dense.data(), n, k}};
  if (ops::workspace_bytes(op) <= workspace.size()) ops::linear(op, context);
  std::printf("linear %.1f\n", to_float(download(y)[0]));

  fill_bytes(y.data(), 0, y.size(), nullptr);
  const ops::PackedInt4 packed = ops::pack(ops::quantize(MatrixView<const float>{weights.data(), n, k}, 128));
  const auto codes = upload(packed.codes), groups = upload(packed.groups);
  ops::linear_w4(
      ops::LinearW4<Half>{{y.data(), m, n}, {x.data(), m, k}, {codes.data(), groups.data(), packed.shape}},
      context);
  std::printf("linear_w4 %.1f\n", to_float(download(y)[0]));
}

void run(const char* label, const Model& model, const DriverFactory& driver) {
  Engine engine{model, driver, Placement{0, nullptr}};
  std::printf("%s:", label);
  for (const Sample& sample : engine.generate({}, {2, 0, 4, {0.7F, 0, 1, 5}}))
    std::printf(" '%s'", sample.text.c_str());
  std::printf("\n");
}

}  // namespace

int main() try {
  const Model names = load("converted.safetensors");
  call_device_functions(names);
  call_operators();
  run("best", names, best_driver);
  run("persistent", names, persistent_driver);
  run("folded", names, folded_driver<>);
  run("thread", names, thread_driver<Shape<1, 16, 4, 16, 32>>);
  run("block", names, block_driver);
  run("warp", names, warp_driver<>);
  run("graph", names, graph_driver);
  run("naive", names, naive_driver);

  const Model llama = load("llama");
  GridOptions options;
  options.blocks = 2;
  options.timeout_seconds = 60;
  run("grid", llama, grid_driver);
  run("grid with options", llama, grid_driver_with(options));
  run("graph", llama, graph_driver);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
