// One launch for each operation, against one launch for everything: the same model, the same device functions
// and the same names. As microgpt_sample.cu, which the build writes with the headers in place, it needs
// nothing but nvcc:
//
//   nvcc -O2 -arch=native microgpt_sample.cu -o sample && ./sample [NAMES]
//
// Read naive::Step::enqueue and warp_forward side by side, and then warp_kernel.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "microgpt_cuda/micro/naive/step.cuh"
#include "microgpt_cuda/micro/warp/kernel.cuh"

namespace {

using namespace microgpt;
using namespace microgpt::detail;

/// Karpathy's microGPT, trained on the names of his makemore. Ids 0 to 25 are a to z.
Weights trained_weights(const Config& config) {
  static const unsigned bits[] = {
#include "bundled_weights.inc"
  };
  const unsigned* next = bits;
  Weights weights;
  weights.layers.resize(config.layers);
  for_each_tensor(config, weights, [&](const std::string& /*name*/, Tensor& tensor, int rows, int columns) {
    Matrix matrix(rows, columns);
    for (float& value : matrix.values) value = bit_cast<float>(*next++);
    tensor = matrix;
  });
  return weights;
}

struct Result {
  std::vector<std::string> names;
  double tokens_per_second = 0;
};

/// Times `run(job)` for one stream that makes `count` names.
template <class Run>
Result measure(const Config& config, int count, Run run) {
  const Buffer<int> prompt = upload(std::vector<int>{config.start_token});
  const Buffer<int> tokens(static_cast<std::size_t>(count) * config.context);
  Job job;
  job.prompt_ids = prompt.data();
  job.shared_length = 1;
  job.max_tokens = job.context = config.context;
  job.end_token = config.end_token;
  job.tokens = tokens.data();
  std::chrono::duration<double> time{};
  for (const int samples : {1, count}) {  // the first warms up
    job.samples = samples;
    const auto start = std::chrono::steady_clock::now();
    run(job);
    synchronize(nullptr);
    time = std::chrono::steady_clock::now() - start;
  }

  Result result;
  const std::vector<int> ids = download(tokens);
  for (auto row = ids.begin(); row != ids.end(); row += config.context) {
    std::string& name = result.names.emplace_back();
    for (int i = 0; i < config.context && row[i] != config.end_token; ++i)
      name += static_cast<char>('a' + row[i]);
    result.tokens_per_second += std::min<int>(name.size() + 1, config.context) / time.count();
  }
  return result;
}

void print(const char* driver, const Result& result, const Result& baseline) {
  std::printf("%-11s %9.0f tok/s %6.1fx ", driver, result.tokens_per_second,
              result.tokens_per_second / baseline.tokens_per_second);
  for (std::size_t i = 0; i < 3 && i < result.names.size(); ++i) std::printf(" %s", result.names[i].c_str());
  std::printf("\n");
}

}  // namespace

int main(int argc, char** argv) try {
  const long count = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 2000;
  if (count < 1 || count > 100'000) throw ArgumentError("the number of names must be from 1 to 100000");
  if (const auto reason = why_no_gpu()) throw DeviceError("this needs a GPU: " + *reason);
  std::printf("%ld names, one after another, on %s\n", count, find_gpu().name.c_str());
  const Config config;
  const Weights weights = trained_weights(config);

  naive::Step step(config, weights, nullptr);
  const Result naive =
      measure(config, static_cast<int>(count), [&](const Job& job) { step.run(job, nullptr); });
  print("naive", naive, naive);

  const auto on_gpu = upload(WarpWeights<MicroShape>::from(weights).get(), 1);
  const Result persistent = measure(config, static_cast<int>(count), [&](const Job& job) {
    launch(warp_kernel<MicroShape>, {1, warp::size, sizeof(WarpMemory<MicroShape>)}, config, on_gpu.data(),
           job);
  });
  print("persistent", persistent, naive);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
