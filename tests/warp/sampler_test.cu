// core/sampling_rule_test.cpp holds the rule itself. The statistics run on the CPU's sampler, and this file
// holds the warp's equal to that, and ops::sample and the thread kernel's equal to the warp's.
#include "microgpt_cuda/warp/sampler.cuh"

#include "microgpt_cuda/backends/cpu/sampler.hpp"
#include "microgpt_cuda/micro/thread/sampler.cuh"
#include "support/operators.cuh"
#include "support/samplers.hpp"
#include "support/target.hpp"

using namespace microgpt;

namespace {

/// Each warp makes one draw, and each of its lanes writes what it got.
__global__ void sample_kernel(int* out, const float* logits, int vocabulary, Sampling sampling) {
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  out[thread] = warp::sample(logits, vocabulary, sampling, {thread / warp::size, 0});
}

constexpr int longest_thread_row = 72;  // covers both of the sizes in sampling_rule_test.cpp

/// Each block has one thread, which makes one draw.
__global__ void thread_sample_kernel(int* out, const float* logits, int vocabulary, Sampling sampling) {
  float row[longest_thread_row];
  for (int token = 0; token < longest_thread_row; ++token)
    row[token] = token < vocabulary ? logits[token] : -HUGE_VALF;
  if (sampling.filters()) detail::threaded::filter<longest_thread_row>(row, vocabulary, sampling);
  detail::threaded::Best best;
  for (int token = 0; token < vocabulary; ++token)
    best.offer(token, row[token], sampling.temperature, {sampling.seed, {blockIdx.x, 0}, token / 4});
  out[blockIdx.x] = best.token();
}

}  // namespace

std::vector<int> test::draw_many(const std::vector<float>& logits, const Sampling& sampling, int count) {
  const Guarded input(logits);
  const int warps = count % 2 == 0 ? 2 : 1;
  const Buffer<int> out(static_cast<std::size_t>(count) * warp::size);
  launch(sample_kernel, {count / warps, warps * warp::size}, out.data(), input.data(),
         static_cast<int>(logits.size()), sampling);
  const std::vector<int> by_lane = download(out);
  std::vector<int> tokens;
  bool lanes_agree = true;
  for (std::size_t i = 0; i < by_lane.size(); ++i) {
    if (i % warp::size == 0) tokens.push_back(by_lane[i]);
    lanes_agree = lanes_agree && by_lane[i] == tokens.back();
  }
  CHECK(lanes_agree);

  // The operator takes a block and a copy of the logits for each draw, so it may make only the first ones.
  const int fewer = std::min(count, test::effort(3, (1 << 22) / static_cast<int>(logits.size())));
  CHECK(draw_with_operator(logits, sampling, fewer) ==
        std::vector<int>(tokens.begin(), tokens.begin() + fewer));

  if (logits.size() <= longest_thread_row) {
    const Buffer<int> by_thread(count);
    launch(thread_sample_kernel, {count, 1}, by_thread.data(), input.data(), static_cast<int>(logits.size()),
           sampling);
    CHECK(download(by_thread) == tokens);
  }
  return tokens;
}

TEST_CASE("the warp draws the tokens that the CPU draws") {
  const int vocabulary = GENERATE(1, 2, 27, 32, 33, 65, 257);
  const Sampling sampling = GENERATE(Sampling{0}, Sampling{0.7F, 0, 1, 1}, Sampling{2, 5, 1, 2},
                                     Sampling{2, 0, 0.8F, 3}, Sampling{3, 20, 0.6F, 4});
  CAPTURE(vocabulary, sampling.seed);
  auto logits = test::random_values(vocabulary, vocabulary, 2);
  for (float& logit : logits) logit = std::round(4 * logit) / 4;  // so that many tie
  std::vector<int> expected(test::effort(12, 2000));
  for (std::size_t i = 0; i < expected.size(); ++i)
    expected[i] = detail::cpu::sample(logits, sampling, {i, 0});
  CHECK(test::draw_many(logits, sampling, static_cast<int>(expected.size())) == expected);
}
