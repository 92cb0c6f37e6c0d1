// elements_test.cpp holds the host's conversions to their definition, and this file the GPU's to the host's.
#include "microgpt_cuda/core/elements.hpp"
#include "support/guarded.cuh"

using namespace microgpt;

namespace {

template <class To, class From>
__global__ void convert_kernel(To* out, const From* in, int count) {
  for (int i = static_cast<int>(threadIdx.x); i < count; i += static_cast<int>(blockDim.x))
    out[i] = from_float<To>(to_float(in[i]));
}

template <class To, class From>
void check_converts_like_the_host(const std::vector<From>& values) {
  const auto count = static_cast<int>(values.size());
  const test::GuardedArray<From> in(values);
  const test::GuardedArray<To> out(count);
  launch(convert_kernel<To, From>, {1, 256}, out.data(), in.data(), count);
  const std::vector<To> converted = out.read();
  for (int i = 0; i < count; ++i) {
    const float found = to_float(converted[i]);
    const float wanted = rounded_to<To>(to_float(values[i]));
    const bool same = std::isnan(wanted) ? std::isnan(found)
                                         : found == wanted && std::signbit(found) == std::signbit(wanted);
    if (!same) FAIL("element " << i << " is " << found << ", not " << wanted);
  }
}

}  // namespace

TEMPLATE_TEST_CASE("the GPU converts elements as the host does", "", Half, BFloat16) {
  std::vector<TestType> patterns;
  std::vector<float> floats;
  for (std::uint32_t bits = 0; bits < 1U << 16; ++bits) {
    patterns.push_back({static_cast<std::uint16_t>(bits)});
    // Lower halves at and beside the ties of each type.
    for (const std::uint32_t lower :
         {0, 1, 0x0fff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001, 0xefff, 0xf000})
      floats.push_back(detail::bit_cast<float>(bits << 16 | lower));
  }
  check_converts_like_the_host<float>(patterns);
  check_converts_like_the_host<TestType>(floats);
}
