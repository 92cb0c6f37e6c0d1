#include "microgpt_cuda/warp/embed.cuh"

#include "support/guarded.cuh"

using namespace microgpt;

namespace {

template <class Size>
__global__ void embed_kernel(float* out, const float* token, const float* position, Size width) {
  warp::embed(out, token, position, width);
}

}  // namespace

TEST_CASE("embed adds two rows") {
  const int width = GENERATE(1, 33);
  std::vector<float> expected = test::random_values(width, 1);
  const test::Guarded token(expected);
  const test::Guarded position(std::vector<float>(width, 2));
  const test::Guarded out(width);
  launch(embed_kernel<int>, {}, out.data(), token.data(), position.data(), width);
  for (float& value : expected) value += 2;
  CHECK(out.read() == expected);
}
