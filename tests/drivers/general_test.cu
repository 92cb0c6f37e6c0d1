// What the contracts on every driver cannot see of the naive and graph drivers for large models.
#include "common/drivers.hpp"
#include "common/random_large_model.hpp"
#include "microgpt_cuda/drivers/cpu.hpp"
#include "microgpt_cuda/drivers/general/prefill.cuh"
#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/target.hpp"

using namespace microgpt;
namespace general = detail::general;

namespace {

std::vector<float> read_rows(MatrixView<float> view) {
  std::vector<float> values(static_cast<std::size_t>(view.rows) * view.columns);
  for (int row = 0; row < view.rows; ++row)
    copy(&values[row * view.columns], view.row(row), view.columns, nullptr);
  synchronize(nullptr);
  return values;
}

std::vector<int> random_ids(int count, int vocabulary) {
  std::mt19937 generator(count);
  std::vector<int> ids(count);
  for (int& id : ids) id = static_cast<int>(generator() % vocabulary);
  return ids;
}

}  // namespace

TEST_CASE("every tensor that the naive driver's operators make matches transformers") {
  const std::string name = GENERATE(from_range(test::folder_fixture_names()));
  CAPTURE(name);
  const test::Fixture fixture = test::folder_fixture(name);
  const auto count = static_cast<int>(fixture.tensors[0].rows.size());
  general::Forward<float> forward(fixture.model, nullptr, false);
  general::Prefill<float> prefill(forward);
  general::Cache<float> cache(fixture.model.config);
  cache.assign({count}, nullptr);
  forward.reserve(count, count, 0, nullptr);
  std::size_t seen = 0;
  forward.run(prefill.upload({{fixture.tokens.data(), count}}, count, nullptr), cache, nullptr,
              [&](const char* made, MatrixView<float> view) {
                const test::Tensor& expected = fixture.tensors.at(seen++);
                CAPTURE(made, seen);
                CHECK(made == expected.name);
                test::check_close(read_rows(view), expected.flat(), 1e-4);
              });
  CHECK(seen + 1 == fixture.tensors.size());  // all but the logits, which the contracts check
}

TEST_CASE("a long prompt and the steps after it match the CPU, in each type") {
  // On a GPU the prompt takes two passes through cuBLASLt, and the steps go on into a new span of attention.
  const int length = test::effort(18, 2298);
  const int steps = test::effort(2, 12);
  Config config = GENERATE_COPY(
      programs::gpt2_config(test::effort(1, 2), test::effort(64, 192), test::effort(1, 3), length + steps,
                            101),
      programs::llama_config(test::effort(1, 2), test::effort(64, 256), 2, 1, 76, length + steps, 96));
  const auto [type, tolerance] =
      GENERATE(std::pair{ElementType::f32, 1e-4}, std::pair{ElementType::f16, 0.02},
               std::pair{ElementType::bf16, 0.16});
  config.type = type;
  CAPTURE(describe(config), name(type));
  const Model model = programs::random_large_model(config, 1);
  Engine engine{model, programs::driver_named("graph")};
  std::vector<int> ids = random_ids(length, config.vocabulary);
  const std::vector<int> drawn = engine.generate(ids, {1, 0, steps, {0}}).at(0).tokens;
  REQUIRE(drawn.size() == static_cast<std::size_t>(steps));
  ids.insert(ids.end(), drawn.begin(), drawn.end());

  const Matrix expected = Engine{model, cpu_driver}.logits(ids);
  test::check_close(engine.logits(ids).values, expected.values, tolerance);
  for (int step = 0; step < steps; ++step) {
    const float* row = expected.row(length - 1 + step);
    CHECK(row[drawn[step]] >= *std::max_element(row, row + config.vocabulary) - 2 * tolerance);
  }
}

TEST_CASE("logits can go to rows of any stride and alignment") {
  const Model model = programs::random_large_model(programs::gpt2_config(1, 64, 1, 32, 27), 1);
  Engine engine{model, programs::driver_named("graph")};
  const std::vector<int> ids = random_ids(18, 27);
  const auto [offset, stride] = GENERATE(std::pair{0, 32}, std::pair{0, 27}, std::pair{1, 29});
  const auto memory = upload(std::vector<float>(18 * stride + offset, -99));
  const MatrixView<float> out{memory.data() + (MICROGPT_REAL_GPU ? offset : 0), 18, 27,
                              stride};  // the stand-in knows only starts
  engine.logits_into(ids, out);
  test::check_close(read_rows(out), Engine{model, cpu_driver}.logits(ids).values, 0.02);
  const std::vector<float> all = download(memory);
  CHECK(std::count(all.begin(), all.end(), -99.F) == 18 * (stride - 27) + offset);
}

TEST_CASE("weights or a cache that the GPU has no room for are refused, with the remedy") {
  // No weight is read before the room is checked, so these need hold nothing. An Engine would read them all.
  Model huge;
  huge.config = programs::llama_config(2000, 8192, 64, 8, 8192, 16, 16);
  huge.weights.layers.resize(2000);
  const auto zero = std::make_shared<int>();
  detail::for_each_tensor(huge.config, huge.weights,
                          [&](const std::string& /*name*/, Tensor& tensor, int rows, int columns) {
                            tensor = {{zero, ElementType::bf16, rows}, columns};
                          });
  test::check_throws<DeviceError>([&] { programs::driver_named("graph")(huge, {}); },
                                  {"weights need 1409", "MB free", "cpu driver"});

  general::Cache<BFloat16> cache(huge.config);
  test::check_throws<DeviceError>([&] { cache.assign({1 << 16}, nullptr); },
                                  {"KV cache needs 536871 MB", "shorter context"});
}
