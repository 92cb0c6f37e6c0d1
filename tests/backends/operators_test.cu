// What the contracts on every driver cannot see of the naive and graph drivers for large models.
#include "common/drivers.hpp"
#include "common/random_large_model.hpp"
#include "microgpt_cuda/backends/operators/forward.cuh"
#include "microgpt_cuda/drivers/cpu.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/references.hpp"
#include "support/target.hpp"

using namespace microgpt;
namespace operators = detail::operators;

namespace {

std::vector<float> read_rows(MatrixView<float> view) {
  std::vector<float> values(static_cast<std::size_t>(view.rows) * view.columns);
  detail::copy_rows(values.data(), view.columns, view, nullptr);
  synchronize(nullptr);
  return values;
}

std::vector<int> random_ids(int count, int vocabulary) {
  std::mt19937 generator(count);
  std::vector<int> ids(count);
  for (int& id : ids) id = static_cast<int>(generator() % vocabulary);
  return ids;
}

/// The input and the weights start `offset` elements into their allocations.
template <class T>
void check_blas(operators::Blas& blas, operators::Fused fused, int offset) {
  constexpr int tokens = 24, inputs = 64, outputs = 40;
  const auto x = test::random_elements<T>(tokens * inputs, 1);
  const auto weights = test::random_elements<T>(outputs * inputs, 2, 0.125F);
  const auto bias = test::random_elements<T>(outputs, 3);
  const auto upload_at_offset = [&](std::vector<T> values) {
    values.insert(values.begin(), offset, from_float<T>(NAN));
    return upload(values);
  };
  const Buffer<T> input = upload_at_offset(x), matrix = upload_at_offset(weights), offsets = upload(bias);
  const Buffer<T> out = upload(std::vector<T>(tokens * outputs, from_float<T>(NAN)));
  REQUIRE(blas.multiply(
      MatrixView<T>{out.data(), tokens, outputs}, MatrixView<const T>{input.data() + offset, tokens, inputs},
      operators::Product<T>{{matrix.data() + offset, outputs, inputs}, offsets.data()}, fused, nullptr));

  auto expected = test::projected(test::widened(x), test::widened(weights), inputs, test::widened(bias));
  for (std::size_t i = 0; i < expected.size(); ++i) {
    auto& [value, error] = expected[i];
    error +=
        test::roundoff<T> * std::abs(value - to_float(bias[i % outputs]));  // it may round before the bias
    if (fused != operators::Fused::gelu_tanh) continue;
    error = 1.13 * error + 0x1p-10 * std::abs(value);  // GELU's steepest slope, and a tanh of 11 bits
    value *= (1 + std::tanh(std::sqrt(2 / M_PI) * (value + 0.044715 * value * value * value))) / 2;
  }
  test::check_rounded(download(out), expected);
}

}  // namespace

TEST_CASE("every tensor that the naive driver's operators make matches transformers") {
  const std::string name = GENERATE(from_range(test::folder_fixture_names()));
  CAPTURE(name);
  const test::Fixture fixture = test::folder_fixture(name);
  const auto count = static_cast<int>(fixture.tensors[0].rows.size());
  operators::Forward<float> forward(fixture.model, nullptr, false);
  operators::Cache<float> cache(fixture.model.config);
  cache.resize(2, nullptr);
  const int pages[] = {1, 0};
  const std::vector<detail::Row> rows{{fixture.tokens.data(), count, 0, count, pages}};
  operators::StepTable table;
  table.upload(rows, {count, 1, count, true}, 1, nullptr);
  forward.reserve(count, count, nullptr);
  std::size_t seen = 0;
  forward.run(table.tokens, cache, nullptr, [&](const char* made, MatrixView<float> view) {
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
  std::vector<float> streamed;
  engine.logits(ids, [&](int /*position*/, const float* row) {
    streamed.insert(streamed.end(), row, row + config.vocabulary);
    return true;
  });
  test::check_close(streamed, expected.values, tolerance);
  for (int step = 0; step < steps; ++step) {
    const float* row = expected.row(length - 1 + step);
    CHECK(row[drawn[step]] >= *std::max_element(row, row + config.vocabulary) - 2 * tolerance);
  }
}

TEST_CASE("Gemma's layers match the CPU over a prompt of several windows, and in the steps after it") {
  const int length = test::effort(21, 2400);
  const int steps = test::effort(2, 5);
  Config config =
      programs::as_gemma3(programs::llama_config(2, test::effort(16, 192), 2, 1, 72, length + steps, 50),
                          GENERATE(test::effort(8, 128), test::effort(136, 256)), test::effort(6, 300), 2);
  config.type = ElementType::f16;
  config.logit_cap = 3;
  const Model model = programs::random_large_model(config, 1);
  const std::vector<int> ids = random_ids(length + steps, config.vocabulary);
  const Matrix expected = Engine{model, cpu_driver}.logits(ids);
  Engine engine{model, programs::driver_named("graph")};
  test::check_close(engine.logits(ids).values, expected.values, 0.02);
  Session session = engine.session(config.context);
  for (int end = length; end <= length + steps; ++end) {
    session.assign(std::vector<int>(ids.begin(), ids.begin() + end));
    test::check_close(session.logits(), std::vector<float>(expected.row(end - 1), expected.row(end)), 0.02);
  }
}

TEST_CASE("each coded format matches the CPU for few tokens and for many, head included") {
  // No size is a whole number of groups or tiles. On a GPU the head is widened in two parts and a rest.
  Config config = programs::gpt2_config(1, test::effort(40, 200), 1, 200, test::effort(37, 21001));
  const auto [type, tolerance] =
      GENERATE(std::pair{ElementType::f16, 0.01}, std::pair{ElementType::bf16, 0.08});
  config.type = type;
  config.format = GENERATE(Format::w8, Format::w4g32, Format::w4);
  config.tied_head = type == ElementType::f16;
  CAPTURE(name(type), name(*config.format));
  const Model model = programs::random_large_model(config, 1);
  Engine engine{model, programs::driver_named("graph")};
  Engine reference{model, cpu_driver};
  for (const int length : {1, test::effort(9, 16), test::effort(17, 40), test::effort(2, 200)}) {
    const std::vector<int> ids = random_ids(length, config.vocabulary);
    test::check_close(engine.logits(ids).values, reference.logits(ids).values, tolerance);
  }
  if (MICROGPT_REAL_GPU && (type == ElementType::f16 || detail::current_architecture() >= 80))
    CHECK(engine.info().notice.empty());  // or cuBLASLt took none of them
}

TEST_CASE("a weight that overflows f16 on its way to a coded format is an error, with the remedy") {
  Model model = programs::random_large_model(programs::llama_config(1, 32, 1, 1, 32, 8, 27), 1);
  test::edit(model.weights.layers[0].mlp_down, [](Matrix& matrix) { matrix.values[3] = 1e6; });
  model.config.type = ElementType::f16;
  model.config.format = GENERATE(Format::w8, Format::w4g32, Format::w4);
  test::check_throws<Error>(
      [&] { Engine{model, programs::driver_named("graph")}.generate(std::vector<int>{1}, {1, 0, 1, {0}}); },
      {"f16", "bf16"});
}

TEST_CASE("a batch of any size after a long prompt has the CPU's log-probabilities in 16 bits") {
  Config config = programs::llama_config(1, test::effort(16, 256), test::effort(2, 4), 1, 8, 600, 40);
  config.type = ElementType::f16;
  const Model model = programs::random_large_model(config, 1);
  Engine engine{model, programs::driver_named("graph")};
  Engine reference{model, cpu_driver};
  const std::vector<int> prompt = random_ids(test::effort(256, 508), config.vocabulary);
  for (const std::uint64_t samples : {5, test::effort(1, 40), test::effort(1, 300)}) {
    Options options{samples, 0, test::effort(2, 9), {1}};
    options.logprobs = 0;
    const Sample last = engine.generate(prompt, options).back();
    std::vector<int> ids = prompt;
    for (const TokenLogprobs& drawn : last.logprobs) {
      Options forced{1, 0, 1, {0}, 0, 1, {}, 0, 0, {{drawn.token, 1000}}, {}, 0, false, true};
      CHECK(std::abs(drawn.logprob - reference.generate(ids, forced).at(0).logprobs.at(0).logprob) < 0.02);
      ids.push_back(drawn.token);
    }
    CHECK(ids.size() == prompt.size() + test::effort(2, 9));
  }
}

TEST_CASE("a turn of any length after a long conversation matches the CPU") {
  const int cached = test::effort(260, 700);
  Config config = programs::llama_config(1, test::effort(16, 256), test::effort(1, 4), 1,
                                         test::effort(8, 700), cached + 200, 40);
  config.type = ElementType::f16;
  config.int4_layers = GENERATE(false, true);
  const Model model = programs::random_large_model(config, 1);
  Session session = Engine{model, programs::driver_named("graph")}.session(config.context);
  Session expected = Engine{model, cpu_driver}.session(config.context);
  std::vector<int> ids = random_ids(cached, config.vocabulary);
  for (const int length : {3, 19, test::effort(2, 50), test::effort(2, 120)}) {
    const std::vector<int> turn = random_ids(length, config.vocabulary);
    ids.insert(ids.end(), turn.begin(), turn.end());
    session.assign(ids);
    expected.assign(ids);
    test::check_close(session.logits(), expected.logits(), 0.02);
  }
}

#if !MICROGPT_REAL_GPU  // only the stand-in counts them
TEST_CASE(
    "a prompt and its steps are replayed from the same two graphs, whatever the ids, seed and options") {
  Engine engine{programs::random_large_model(programs::gpt2_config(1, 16, 1, 8, 27), 1),
                programs::driver_named("graph")};
  const int before = simt::graphs_built;
  for (const Sampling sampling :
       {Sampling{0}, Sampling{1, 0, 1, 1}, Sampling{1, 0, 1, 2}, Sampling{2, 5, 0.9F, 3}})
    engine.generate(std::vector<int>(2 + sampling.seed, 1), {1, sampling.seed, 3, sampling});
  CHECK(simt::graphs_built - before == 2);
}
#endif

TEST_CASE("a gated MLP's products are not rounded to 16 bits") {
  Model model = programs::random_large_model(programs::llama_config(1, 64, 1, 1, 64, 32, 27), 1);
  model.config.type = ElementType::f16;
  test::edit(model.weights.layers[0].mlp_up, [](Matrix& matrix) {
    for (float& value : matrix.values) value *= 8;
  });
  test::edit(model.weights.layers[0].mlp_down, [](Matrix& matrix) {
    for (float& value : matrix.values) value *= 1 << 16;  // so that its products are beyond f16
  });
  const std::vector<int> ids = random_ids(GENERATE(3, 18), 27);  // the second goes through cuBLASLt
  test::check_close(Engine{model, programs::driver_named("graph")}.logits(ids).values,
                    Engine{model, cpu_driver}.logits(ids).values, 0.02);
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
  // No weight is read before all have room, so these need hold nothing. An Engine would read them all.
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

  operators::Cache<BFloat16> cache(huge.config);
  test::check_throws<DeviceError>([&] { cache.resize(1 << 12, nullptr); },
                                  {"KV cache needs 536871 MB", "shorter context"});
}

TEST_CASE("an engine suggests f16 for a bf16 model before sm_80, and in no other case") {
  Config config = programs::gpt2_config(1, 64, 1, 32, 27);
  config.type = GENERATE(ElementType::f32, ElementType::f16, ElementType::bf16);
  const std::string driver = GENERATE("auto", "graph", "persistent");
  CAPTURE(name(config.type), driver);
  Engine engine{programs::random_large_model(config, 1), programs::driver_named(driver)};
  const auto suggests_f16 = [&] { return engine.info().notice.find("as f16") != std::string::npos; };
  const bool slow = config.type == ElementType::bf16 && detail::current_architecture() < 80;
  CHECK(suggests_f16() == slow);
  engine.generate(std::vector<int>{5}, {1, 0, 1, {0}});
  CHECK(suggests_f16() == slow);
}

#if !MICROGPT_REAL_GPU
TEST_CASE("without cuBLASLt, an engine says that long prompts are slow") {
  const Model model = programs::random_large_model(programs::gpt2_config(1, 64, 1, 32, 27), 1);
  test::check_message(Engine{model, programs::driver_named("graph")}.info().notice,
                      {"slow", "without cuBLASLt"});
}
#else
TEST_CASE("cuBLASLt opens, even after a failure, and multiplies in each type") {
  operators::Blas blas;
  CHECK(std::string(blas.notice()).empty());
  // A capture forbids allocation, as a full GPU does for a time.
  CHECK_THROWS_AS(capture([&](cudaStream_t /*stream*/) { blas.open(); }), DeviceError);
  cudaGetLastError();  // that the capture was spoiled
  REQUIRE(blas.open());
  CHECK(std::string(blas.notice()).empty());
  for (const operators::Fused fused : {operators::Fused::nothing, operators::Fused::gelu_tanh}) {
    for (const int offset : {0, 64, 8, 2}) {
      CAPTURE(fused, offset);
      check_blas<float>(blas, fused, offset);
      check_blas<Half>(blas, fused, offset);
      check_blas<BFloat16>(blas, fused, offset);
    }
  }
  CHECK(std::string(blas.notice()).empty());

  // It has no kernel from one 16-bit type to the other.
  const Buffer<Half> in(64 * 64);
  const Buffer<BFloat16> out(64 * 64);
  const MatrixView<const Half> square{in.data(), 64, 64};
  CHECK_FALSE(blas.multiply(MatrixView<BFloat16>{out.data(), 64, 64}, square,
                            operators::Product<Half>{square}, operators::Fused::nothing, nullptr));
  test::check_message(blas.notice(), {"slow", "cuBLASLt has no kernel"});
}
#endif
