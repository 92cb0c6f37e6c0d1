// What 0.2.0 added to the device functions and the operators.
#include <cstdio>
#include <exception>
#include <vector>

#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/core/resources.cuh"
#include "microgpt_cuda/ops/attention.cuh"
#include "microgpt_cuda/ops/rope_append.cuh"
#include "microgpt_cuda/ops/sample.cuh"
#include "microgpt_cuda/warp/filter.cuh"
#include "microgpt_cuda/warp/sampler.cuh"

using namespace microgpt;

namespace {

constexpr int vocabulary = 4;
constexpr int draws = 12;

__global__ void filter_and_draw(const float* logits, Sampling sampling, int* kept, int* tokens) {
  const warp::Filter filter = warp::filter(logits, Fixed<vocabulary>{}, sampling);
  if (warp::lane() < vocabulary)
    kept[warp::lane()] = filter.keeps(warp::lane(), logits[warp::lane()]) ? 1 : 0;
  for (int position = 0; position < draws; ++position) {
    const int token = warp::sample(logits, Fixed<vocabulary>{}, sampling, Draw{0, position});
    if (warp::lane() == 0) tokens[position] = token;
  }
}

void show(const char* label, const Buffer<int>& values) {
  std::printf("%s:", label);
  for (const int value : download(values)) std::printf(" %d", value);
  std::printf("\n");
}

/// Tokens 1 and 3 are at least 0.7 times as likely as the best, and the others are not.
void draw_with_min_p() {
  Sampling sampling{1.0F};
  sampling.min_p = 0.7F;
  std::vector<float> rows;
  std::vector<Draw> places;
  for (int position = 0; position < draws; ++position) {
    rows.insert(rows.end(), {0.5F, 1.0F, 0.25F, 0.75F});
    places.push_back({0, position});
  }
  const auto logits = upload(rows);
  const Buffer<int> kept(vocabulary), by_warp(draws), by_operator(draws);
  launch(filter_and_draw, {1, 32}, logits.data(), sampling, kept.data(), by_warp.data());
  show("warp::filter", kept);
  show("warp::sample", by_warp);

  const auto on_gpu = upload(places);
  const ops::Sample<float> op{
      by_operator.data(), {logits.data(), draws, vocabulary}, sampling, on_gpu.data()};
  const Buffer<char> workspace(ops::workspace_bytes(op));
  ops::sample(op, {nullptr, {workspace.data(), workspace.size()}});
  show("ops::sample", by_operator);
}

/// Every element of token t is t + 1. The norms make all the keys alike, so a token gets the mean of the
/// values in its window.
void attend_in_a_window() {
  const int tokens = 4, head_size = 16, page = 16 * head_size;
  std::vector<float> elements;
  for (int token = 0; token < tokens; ++token) elements.insert(elements.end(), head_size, token + 1.0F);
  const auto x = upload(elements);
  const auto query_gain = upload(std::vector<float>(head_size, 2.0F));
  const auto key_gain = upload(std::vector<float>(head_size, 0.5F));
  const auto frequency = upload(std::vector<float>{0});
  const auto table = upload(std::vector<int>{0}), positions = upload(std::vector<int>{0, 1, 2, 3});
  const Buffer<float> keys(page), values(page), queries(x.size()), out(x.size());
  const PagedCache<float> cache{
      {keys.data(), 1, page}, {values.data(), 1, page}, {table.data(), 1, 1}, 16, 1, head_size};
  const MatrixView<const float> in{x.data(), tokens, head_size};

  ops::RopeAppend<float> append{
      {queries.data(), tokens, head_size}, in, in, in, cache, {frequency.data(), 1}, positions.data()};
  append.rope.amplitude = 1.5F;
  append.norms = {query_gain.data(), key_gain.data(), 1e-6F};
  ops::rope_append(append);
  const std::vector<float> rotated = download(queries);
  std::printf("rope_append: %.2f rotated, %.2f not\n", rotated.at(head_size), rotated.at(2 * head_size - 1));

  ops::Attention<float> attend{{out.data(), tokens, head_size},
                               {queries.data(), tokens, head_size},
                               cache,
                               0.25F,
                               tokens,
                               positions.data()};
  attend.window = 2;
  ops::attention(attend);
  const std::vector<float> attended = download(out);
  std::printf("attention:");
  for (int token = 0; token < tokens; ++token) std::printf(" %.2f", attended.at(token * head_size));
  std::printf("\n");
}

}  // namespace

int main() try {
  draw_with_min_p();
  attend_in_a_window();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
