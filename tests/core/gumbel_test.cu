#include "microgpt_cuda/core/sampling.hpp"
#include "support/guarded.cuh"

using namespace microgpt;

namespace {
__global__ void gumbel_kernel(float* out, const std::uint32_t* bits, int count) {
  for (int i = 0; i < count; ++i) out[i] = detail::gumbel(bits[i]);
}

std::vector<float> noise_of(const std::vector<std::uint32_t>& bits) {
  const test::Guarded out(static_cast<int>(bits.size()));
  const auto input = upload(bits);
  launch(gumbel_kernel, {1, 1}, out.data(), input.data(), static_cast<int>(bits.size()));
  return out.read();
}
}  // namespace

TEST_CASE("Gumbel noise is finite for the lowest and the highest uniform") {
  for (const float value : noise_of({0, 1, 0xffffff00, 0xffffff80, 0xffffffff})) {
    CHECK(value > detail::lowest_gumbel);
    CHECK(value < 23);
  }
}

TEST_CASE("Gumbel noise is accurate all the way into the tail where draws are won") {
  std::vector<std::uint32_t> bits;
  std::vector<double> expected;
  for (std::uint32_t value = 0; value < 0xf0000000; value += value / 100 + 1) {
    bits.push_back(value);
    expected.push_back(-std::log(-std::log1p(-(value + 0.5) / 0x1p32)));
  }
  test::check_close(noise_of(bits), expected, 1e-5);
}
