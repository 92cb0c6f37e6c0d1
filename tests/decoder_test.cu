#include "microgpt_cuda/decoder.cuh"

#include "support/fixtures.hpp"
#include "support/guarded.cuh"

using namespace microgpt;

namespace {

using Odd = Shape<2, 15, 3, 11, 37, 22>;

/// Feeds a whole context with the weights left in global memory, and takes a wrong turn at every step.
__global__ void feed_kernel(float* out, int* refused, Decoder<Odd>::View model, const int* tokens) {
  Decoder<Odd> decoder(model, *shared_memory<Decoder<Odd>::State>());
  for (int position = 0; position < model.config.context; ++position) {
    decoder.feed(position);
    decoder.rewind(decoder.position() - 1);
    const float* logits = decoder.feed(tokens[position]);
    warp::for_each(Odd::vocabulary, [&](int id) { out[position * Odd::vocabulary + id] = logits[id]; });
  }
  const bool full = decoder.feed(0) == nullptr;
  if (warp::lane() == 0) *refused = full ? 1 : 0;
}

struct Shared {
  Decoder<>::Weights weights;
  Decoder<>::State states[2];
};

/// Each of two warps makes one sample.
__global__ void generate_kernel(int* out, Decoder<>::View model, Sampling sampling,
                                std::uint64_t first_sample) {
  Shared& shared = *shared_memory<Shared>();
  Decoder<> decoder(model.copied_to(shared.weights), shared.states[warp::index()]);
  for (int token = model.config.start_token; decoder.feed(token) != nullptr;) {
    token = decoder.draw(sampling, first_sample + warp::index());
    if (token == model.config.end_token) break;
    if (warp::lane() == 0) out[16 * warp::index() + decoder.position() - 1] = token;
  }
}

}  // namespace

TEST_CASE("a decoder in a user's kernel matches float64, rewinds, and stops at the context") {
  const test::Fixture fixture = test::fixture("odd");
  const DeviceModel<Odd> model(fixture.model);
  const auto tokens = upload(fixture.tokens);
  const test::Guarded logits(Odd::context * Odd::vocabulary);
  const Buffer<int> refused(1);
  launch(feed_kernel, {1, warp::size, sizeof(Decoder<Odd>::State)}, logits.data(), refused.data(),
         model.view(), tokens.data());
  test::check_close(logits.read(), fixture.tensor("logits").flat(), 1e-4);
  CHECK(download(refused)[0] == 1);
  test::check_throws<UnsupportedError>([&] { return DeviceModel<>(fixture.model); }, {"width 15"});
  CHECK_THROWS_WITH(DeviceModel<>(fixture.model), !Catch::Matchers::EndsWith("chosen automatically"));
}

TEST_CASE("a decoder in a user's kernel draws an Engine's samples") {
  const test::Fixture fixture = test::fixture("names");
  const DeviceModel<> model(fixture.model);
  const test::Generation& expected = fixture.generations.at(4);
  std::vector<int> rows(32, no_token);
  const auto out = upload(rows);
  launch(generate_kernel, {1, 2 * warp::size, sizeof(Shared)}, out.data(), model.view(),
         expected.options.sampling, expected.options.first_sample);
  std::copy(expected.samples[0].begin(), expected.samples[0].end(), rows.begin());
  std::copy(expected.samples[1].begin(), expected.samples[1].end(), rows.begin() + 16);
  CHECK(download(out) == rows);
}
