// The grid kernel must never hang or drift. The contracts on every driver run it too, with its default grid.
#include <algorithm>
#include <future>

#include "microgpt_cuda/backends/grid/fit.cuh"
#include "microgpt_cuda/drivers/cpu.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/grid.hpp"

using namespace microgpt;
using test::endless_model;
using test::stepped_logits;
using test::tokens_of;
using test::with_blocks;

namespace {

const std::vector<std::pair<ElementType, Format>> types_and_formats{{ElementType::f32, Format::dense},
                                                                    {ElementType::bf16, Format::w4},
                                                                    {ElementType::f16, Format::w8},
                                                                    {ElementType::f16, Format::w4g32},
                                                                    {ElementType::bf16, Format::dense}};

void check_fixture(const test::Fixture& fixture, const DriverFactory& driver) {
  Engine engine{fixture.model, driver};
  std::vector<int> ids = fixture.tokens;
  ids.resize(std::min<std::size_t>(ids.size(), test::effort(3, 1 << 20)));
  std::vector<double> expected = fixture.tensor("logits").flat();
  expected.resize(ids.size() * fixture.model.config.vocabulary);
  test::check_close(stepped_logits(engine, ids), expected, 1e-4);
}

/// Holds the last `steps` positions of a random model's context to the CPU driver.
void check_last_steps(const Config& config, const DriverFactory& driver, int steps) {
  CAPTURE(describe(config), name(config.type), name(config.format.value_or(Format::dense)));
  const Model model = programs::random_large_model(config, 2);
  std::vector<int> ids(config.context);
  for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = static_cast<int>(i * i % 7919 % config.vocabulary);
  const Matrix expected = Engine{model, cpu_driver}.logits(ids);
  Engine engine{model, driver};
  const double tolerance = config.type == ElementType::f32   ? 1e-4
                           : config.type == ElementType::f16 ? 0.02
                                                             : 0.16;
  test::check_close(stepped_logits(engine, ids, config.context - steps),
                    std::vector<float>(expected.row(config.context - steps), expected.row(config.context)),
                    tolerance);
}

}  // namespace

TEST_CASE("the grid kernel's logits match the fixtures at every step, on a grid of any size") {
  const int blocks = GENERATE(1, 7, 0);
  CAPTURE(blocks);
  for (const std::string& name : test::folder_fixture_names()) {
    CAPTURE(name);
    check_fixture(test::folder_fixture(name), with_blocks(blocks));
  }
  for (const std::string& name : test::fixture_names()) {
    CAPTURE(name);
    check_fixture(test::fixture(name), with_blocks(blocks));
  }
}

TEST_CASE(
    "the grid kernel matches the CPU in every format, where rows take many chunks or are longer than one") {
  const int blocks = GENERATE(take(MICROGPT_REAL_GPU ? 3 : 1, values({7, 1, 0})));
  const auto [type, format] = GENERATE(take(MICROGPT_REAL_GPU ? 5 : 4, from_range(types_and_formats)));
  CAPTURE(blocks);
  for (Config config : {programs::gpt2_config(test::effort(1, 3), test::effort(72, 840), test::effort(1, 5),
                                              test::effort(2, 9), test::effort(301, 1001)),
                        programs::llama_config(test::effort(1, 2), test::effort(8, 264), 2, 1,
                                               test::effort(2000, 20496), 2, 130)}) {
    config.type = type;
    config.format = format;
    check_last_steps(config, with_blocks(blocks), test::effort(1, config.context));
  }
}

TEST_CASE("the grid kernel matches the CPU as attention spreads over more blocks") {
  const int head_size = GENERATE(take(test::effort(1, 4), values({256, 8, 128, 10})));
  Config config = programs::llama_config(test::effort(1, 2), 16, 2, 1, 16, 0, 20);
  config.type = test::is_thorough() ? GENERATE(ElementType::f32, ElementType::f16) : ElementType::f32;
  config.own_head_size = head_size;
  config.context = test::effort(100, 2600);
  check_last_steps(config, with_blocks(7), test::effort(2, 2599));
  if (test::is_thorough()) check_last_steps(config, with_blocks(0), 2599);
}

TEST_CASE("the grid kernel's attention on the tensor cores matches the CPU in every element of every head") {
  const auto [heads, head_size] =
      GENERATE(std::pair{2, 40}, std::pair{9, 64}, std::pair{3, 136}, std::pair{2, 128});
  Config config = programs::llama_config(1, 8 * heads, heads, 1, 16, test::effort(19, 900), 20);
  config.type = heads == 2 ? ElementType::bf16 : ElementType::f16;
  config.own_head_size = head_size;
  check_last_steps(config, with_blocks(7), test::effort(1, 899));
}

TEST_CASE("the grid kernel matches the CPU with the smallest ring") {
  const auto [type, format] = GENERATE(from_range(types_and_formats));
  Config config = programs::llama_config(2, 24, 2, 1, test::effort(80, 1104), test::effort(2, 9), 150);
  config.type = type;
  config.format = format;
  const std::size_t least = with_element(
      type, [&](auto element) { return detail::grid::Layouts<decltype(element)>::least_bytes(config, 3); });
  check_last_steps(config, programs::grid_driver_with({{3, 60}, nullptr, {}, least}), config.context);
  test::check_throws<UnsupportedError>(
      [&] { check_last_steps(config, programs::grid_driver_with({{3, 60}, nullptr, {}, least - 1}), 1); },
      {"grid", "shared memory"});
}

TEST_CASE("the grid kernel matches the CPU under the plan of each kind of GPU") {
  const int architecture = GENERATE(75, 80, 86, 120);
  CAPTURE(architecture);
  Config config =
      programs::as_gemma3(programs::llama_config(2, test::effort(16, 640), 4, 1, test::effort(32, 2048),
                                                 test::effort(3, 40), 3000 / test::effort(60, 1)),
                          test::effort(8, 256), 9, 2);
  config.type = ElementType::f16;
  for (const Format format : {Format::dense, Format::w8}) {
    config.format = format;
    check_last_steps(config, programs::grid_driver_with({{0, 60, architecture}}), test::effort(1, 40));
  }
}

TEST_CASE("a gated MLP in codes that is not whole tiles wide is left to the graph driver") {
  Config config = programs::llama_config(1, 64, 2, 1, 44, test::effort(18, 40), 50);
  config.type = ElementType::f16;
  config.format = GENERATE(Format::w4, Format::w4g32, Format::w8);
  check_last_steps(config, programs::driver_named("auto"), 1);
  test::check_throws<UnsupportedError>([&] { check_last_steps(config, with_blocks(0), 1); },
                                       {name(*config.format), "multiple of 16, not 44"});
}

TEST_CASE("4-bit layers with biases give the CPU's logits on the graph driver") {
  Config config = programs::gpt2_config(2, 200, 5, test::effort(2, 40), 50);
  config.int4_layers = true;
  check_last_steps(config, programs::driver_named("graph"), 1);
}

TEST_CASE("a late block changes no bit") {
  const Model model =
      test::folder_fixture("llama", MICROGPT_REAL_GPU ? ElementType::f16 : ElementType::f32).model;
  const Options options{1, 0, test::effort(3, 40), GENERATE(Sampling{1, 0, 1, 5}, Sampling{1, 9, 0.9F, 5})};
  const std::vector<int> ids{1, 2, 3};
  Engine prompt{model, with_blocks(7)};
  for (const int block : {0, 6}) {
    Engine late{model, with_blocks(7, {block, test::effort(5000, 100'000)})};
    CHECK(tokens_of(late.generate(ids, options)) == tokens_of(prompt.generate(ids, options)));
    CHECK(stepped_logits(late, ids) == stepped_logits(prompt, ids));
  }
}

TEST_CASE("the grid kernel draws what the graph driver draws from a large vocabulary") {
  Config config = programs::gpt2_config(1, 8, 1, 64, test::effort(9000, 50257));
  config.type = ElementType::f32;
  const Model model = programs::random_large_model(config, 4);
  Engine grid{model, with_blocks(0)};
  Engine graph{model, programs::driver_named("graph")};
  for (const Sampling sampling :
       {Sampling{1, 0, 1, 1}, Sampling{0.8F, 50, 0.9F, 2}, Sampling{1, 0, 0.5F, 3}, Sampling{1, 300, 1, 4}}) {
    Options options{1, 0, test::effort(2, 60), sampling};
    options.repetition_penalty = sampling.top_k == 50 ? 1.5F : 1;
    CHECK(tokens_of(grid.generate(std::vector<int>{7}, options)) ==
          tokens_of(graph.generate(std::vector<int>{7}, options)));
    if (MICROGPT_REAL_GPU == 0)
      break;  // the stand-in has the filters in the contracts, at a size that it can bear
  }
}

TEST_CASE("launches back to back repeat bit for bit") {
  Engine engine{endless_model(4), with_blocks(0)};
  const std::vector<int> prompt{3};
  const Options options{static_cast<std::uint64_t>(test::effort(3, 10'000)), 0, 3, {0}};
  const auto samples = tokens_of(engine.generate(prompt, options));
  CHECK(std::count(samples.begin(), samples.end(), samples.at(0)) ==
        static_cast<std::ptrdiff_t>(options.samples));
  CHECK(samples[0].size() == 3);
}

TEST_CASE("after many samples, the last is still what it is alone") {
  const int context = test::effort(4, 2500);  // on a GPU, several launches each and a million tokens in all
  Engine engine{endless_model(context), with_blocks(0)};
  const std::vector<int> prompt{3};
  const auto samples =
      tokens_of(engine.generate(prompt, {static_cast<std::uint64_t>(test::effort(2, 400)), 0, context, {1}}));
  for (const auto& sample : samples) REQUIRE(sample.size() == static_cast<std::size_t>(context));
  Engine fresh{engine.model(), with_blocks(0)};
  CHECK(fresh.generate(prompt, {1, samples.size() - 1, context, {1}}).at(0).tokens == samples.back());
  CHECK(samples.front() != samples.back());
}

TEST_CASE("two grid engines run from two threads") {
  const auto run = [](const char* folder) {
    Engine engine{test::folder_fixture(folder).model, with_blocks(0)};
    return tokens_of(
        engine.generate(std::vector<int>{1},
                        {static_cast<std::uint64_t>(test::effort(1, 200)), 0, test::effort(3, 40), {1}}));
  };
  const auto first = run("gpt2");
  const auto second = run("llama");
  auto other = std::async(std::launch::async, run, "gpt2");
  CHECK(run("llama") == second);
  CHECK(other.get() == first);
}

TEST_CASE("a wait that times out is an exception, and the GPU goes on working") {
  const Model model = endless_model(8);
  const std::vector<int> prompt{3};
  const Options options{1, 0, 3, {1}};
  const long long late = MICROGPT_REAL_GPU ? 200'000'000 : 1'000'000;
  Engine impatient{model, programs::grid_driver_with({{3, 1e-4}, nullptr, {1, late}})};
  for (int attempt = 0; attempt < 2; ++attempt) {
    test::check_throws<DeviceError>([&] { impatient.generate(prompt, options); },
                                    {"gave up waiting", "timeout"});
  }
  CHECK(tokens_of(Engine{model, with_blocks(3)}.generate(prompt, options)) ==
        tokens_of(Engine{model, with_blocks(1)}.generate(prompt, options)));
}

TEST_CASE("cancelling stops the grid kernel inside its launch, and the engine goes on working") {
  // On a GPU a step takes 0.8 s, so the 1,024 steps of one whole launch would outlast ctest's time limit.
  const int context = test::effort(5, 2000);
  Engine engine{endless_model(context), with_blocks(7, {1, test::effort(0, 800'000'000)})};
  const std::vector<int> prompt{3};
  const Options whole{1, 0, context, {1}};
  int seen = 0;
  const auto cut = engine.stream(prompt, whole, [&](const Token& /*token*/) { return ++seen < 2; });
  CHECK(cut.at(0).finish == Finish::cancelled);
  CHECK_THROWS_AS(engine.stream(prompt, whole, [](const Token&) -> bool { throw std::logic_error("stop"); }),
                  std::logic_error);
  CHECK(cut[0].tokens == engine.generate(prompt, {1, 0, 2, {1}}).at(0).tokens);
}

TEST_CASE("a grid that cannot run at once, or a bad setting, is refused") {
  const Model model = endless_model(8);
  test::check_throws<UnsupportedError>([&] { Engine(model, with_blocks(100'000)); },
                                       {"100000 blocks", "at once"});
  test::check_throws<ArgumentError>([&] { Engine(model, with_blocks(-1)); }, {"number of blocks is -1"});
  test::check_throws<ArgumentError>([&] { Engine(model, programs::grid_driver_with({{0, 0}})); },
                                    {"timeout is 0"});
  test::check_throws<ArgumentError>([&] { Engine(model, programs::grid_driver_with({{0, 1, 8}})); },
                                    {"architecture is 8"});
}
