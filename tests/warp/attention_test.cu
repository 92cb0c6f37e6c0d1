#include "microgpt_cuda/warp/attention.cuh"

#include "support/fixtures.hpp"
#include "support/guarded.cuh"
#include "support/softmax.hpp"

using namespace microgpt;

namespace {

/// `qkv` is [length, 3 x width], and `out` [length, width].
template <int Lanes, int LanesPerSum>
__global__ void attend_in_turn(float* out, const float* qkv, warp::KvCache<> cache, int length,
                               float* scores) {
  for (int position = 0; position < length; ++position) {
    const float* query = qkv + 3 * cache.offset(position);
    warp::append(cache, position, query + cache.stride, query + cache.offset(2));
    warp::attention<Lanes, LanesPerSum>(out + cache.offset(position), query, cache, position + 1, scores);
  }
}

/// The cache starts full of NaN.
template <int Lanes = 8, int LanesPerSum = 1>
std::vector<float> attend(const std::vector<float>& qkv, int heads, int head_size) {
  const int size = static_cast<int>(qkv.size()) / 3;
  const int length = size / (heads * head_size);
  const test::Guarded input(qkv), keys(size), values(size), scores(heads * length), out(size);
  launch(attend_in_turn<Lanes, LanesPerSum>, {}, out.data(), input.data(),
         warp::KvCache<>{keys.data(), values.data(), heads, head_size, heads * head_size}, length,
         scores.data());
  for (const test::Guarded* scratch : {&keys, &values, &scores}) scratch->read();
  return out.read();
}

std::vector<double> attend_in_float64(const std::vector<float>& qkv, int width, int head_size) {
  const auto at = [&](int position, int part, int i) -> double {
    return qkv[(3 * position + part) * width + i];
  };
  std::vector<double> out(qkv.size() / 3);
  for (int index = 0; index < static_cast<int>(out.size()); ++index) {
    const int position = index / width;
    const int start = index % width / head_size * head_size;
    std::vector<double> weights(position + 1);
    for (int seen = 0; seen <= position; ++seen) {
      for (int i = start; i < start + head_size; ++i) weights[seen] += at(position, 0, i) * at(seen, 1, i);
      weights[seen] /= std::sqrt(head_size);
    }
    weights = test::softmax(weights);
    for (int seen = 0; seen <= position; ++seen) out[index] += weights[seen] * at(seen, 2, index % width);
  }
  return out;
}

}  // namespace

TEST_CASE("attention matches float64 for awkward heads and lengths") {
  const int heads = GENERATE(1, 3, 5);
  const int head_size = GENERATE(1, 7, 35);
  CAPTURE(heads, head_size);
  const auto qkv = test::random_values(35 * 3 * heads * head_size, 1);
  const auto expected = attend_in_float64(qkv, heads * head_size, head_size);
  test::check_close(attend<1>(qkv, heads, head_size), expected, 5e-6);
  test::check_close(attend<8>(qkv, heads, head_size), expected, 5e-6);
  test::check_close(attend<32, 4>(qkv, heads, head_size), expected, 5e-6);
}

TEST_CASE("attention matches the fixtures' tensors") {
  const test::Fixture fixture = test::fixture(GENERATE("names", "odd"));
  const std::vector<double> qkv = fixture.tensor("qkv").flat();
  const Config& config = fixture.model.config;
  test::check_close(attend({qkv.begin(), qkv.end()}, config.heads, config.head_size()),
                    fixture.tensor("attended").flat(), 5e-6);
}

TEST_CASE("attention survives a dot product of 102400") {
  test::check_close(attend(std::vector<float>(std::size_t{3} * 3 * 64, 40), 1, 64),
                    std::vector<double>(std::size_t{3} * 64, 40), 2e-5);
}
