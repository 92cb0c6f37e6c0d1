// Which GPU driver runs, where, and what happens when the one asked for cannot.
#include "common/drivers.hpp"
#include "common/random_large_model.hpp"
#include "common/random_model.hpp"
#include "microgpt_cuda/core/resources.cuh"
#include "microgpt_cuda/drivers/cpu.hpp"
#include "microgpt_cuda/drivers/folded.cuh"
#include "microgpt_cuda/micro/folded/bounds.hpp"
#include "microgpt_cuda/micro/folded/kernel.cuh"
#include "microgpt_cuda/micro/shape.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/target.hpp"

using namespace microgpt;
using programs::driver_named;

TEST_CASE("auto takes the folded kernel for microGPT's shape") {
  const Engine engine{test::fixture(GENERATE("names", "squared")).model, driver_named("auto")};
  CHECK(engine.info().driver == "persistent");
  CHECK(engine.info().kernel == "folded");
  CHECK(engine.info().gpu == find_gpu().name);
}

TEST_CASE("auto takes the thread kernel for many samples, and goes back for a few") {
  Engine engine{test::fixture("names").model, driver_named("auto")};
  Options options{60000, 0, 1, {}};
  const Buffer<int> tokens(options.samples);
  engine.generate_into({}, options, tokens.data());
  CHECK(engine.info().kernel == "thread");
  options.samples = 3;
  const auto few = engine.generate({}, options);
  CHECK(engine.info().kernel == "folded");
  CHECK(few.at(2).tokens.at(0) == download(tokens)[2]);
}

TEST_CASE("auto takes the block kernel for another shape, and says why") {
  const Engine engine{test::fixture("odd").model, driver_named("auto")};
  CHECK(engine.info().kernel == "block");
  test::check_message(engine.info().reason, {"built for 1 layer", "has 2 layers"});
}

TEST_CASE("persistent takes the grid kernel where one sample could outlast a small kernel's launch") {
  const Engine engine{programs::random_model({1, 4, 1, 4, 40000, 3, 2, 2}, 0), driver_named("persistent")};
  CHECK(engine.info().kernel == "grid");
  test::check_message(engine.info().reason, {"context 40000", "too large"});
}

#if !MICROGPT_REAL_GPU
TEST_CASE("auto takes a graph where the grid kernel would copy the weights too slowly") {
  const Model model = programs::random_large_model(programs::llama_config(1, 32, 2, 1, 48, 8, 9000), 3);
  const Engine engine{model, driver_named("auto")};
  CHECK(engine.info().driver == "graph");
  test::check_message(engine.info().reason, {"too slowly"});
  simt::faults.ptx_version = 80;  // which has asynchronous copies
  CHECK(Engine{model, driver_named("auto")}.info().kernel == "grid");
  simt::faults = {};
}
#endif

TEST_CASE("auto takes the grid kernel for a few samples of a large model, and a graph for many") {
  Engine engine{test::folder_fixture("gpt2").model, driver_named("auto")};
  const auto alone = engine.generate(std::vector<int>{5}, {1, 2, 3, {1}});
  CHECK(engine.info().kernel == "grid");
  CHECK(engine.generate(std::vector<int>{5}, {3, 0, 3, {1}}).at(2).tokens == alone.at(0).tokens);
  CHECK(engine.info().kernel == "grid");
  CHECK(engine.generate(std::vector<int>{5}, {9, 0, 3, {1}}).at(2).tokens == alone.at(0).tokens);
  CHECK(engine.info().driver == "graph");
}

TEST_CASE("info says what ran each kind of call") {
  const std::string driver = GENERATE("auto", "persistent");
  Engine engine{test::folder_fixture("gpt2").model, driver_named(driver)};
  const DriverInfo& info = engine.info();
  const std::string for_one = "persistent grid";
  const std::string for_others = driver == "auto" ? "graph " : "persistent ";
  const auto ran = [&] { return info.driver + " " + info.kernel; };
  const std::vector<int> ids(9, 5);  // one more than the kernel takes in a step
  Session session = engine.session(16);
  session.feed(ids);
  session.step({0});
  CHECK(ran() == for_others);
  session.step({0});
  CHECK(ran() == for_one);
  session.feed(std::vector<int>{5, 6});
  session.step({0});
  CHECK(ran() == for_one);
  engine.score(ids);
  CHECK(ran() == for_others);
  engine.generate(ids, {1, 0, 2, {0}});
  CHECK(ran() == for_one);
  engine.logits(ids);
  CHECK(ran() == for_others);
  engine.submit(ids, {1, 0, 2, {0}}).wait();
  CHECK(engine.info().driver + " " + engine.info().kernel == for_one);
}

TEST_CASE("auto and persistent leave the small kernels for a repetition penalty") {
  const Model model = test::fixture("names").model;
  Engine engine{model, driver_named(GENERATE("auto", "persistent"))};
  const Options options{1, 0, 4, {1}, 0, 3};
  CHECK(engine.generate("an", options).at(0).text ==
        Engine{model, driver_named("cpu")}.generate("an", options).at(0).text);
  CHECK(engine.info().kernel != "folded");
  CHECK(engine.info().reason == "the small kernels have no repetition penalty");
  engine.generate("an", {1, 0, 2, {1}});
  CHECK(engine.info().kernel == "folded");
}

TEST_CASE("tokens can stay in GPU memory, and host memory is refused") {
  const Model model = test::fixture("names").model;
  const Options options{5, 7, 6, {1}};
  std::vector<int> expected(30, 99);
  const Buffer<int> tokens = upload(expected);
  Engine{model, driver_named("cpu")}.generate_into("a", options, expected.data());
  for (const test::NamedDriver& driver : test::drivers_for(model.config)) {
    CAPTURE(driver.name);
    Engine engine{model, driver.make};
    const Buffer<int> rows = upload(download(tokens));
    engine.generate_into("a", options, rows.data());
    CHECK(download(rows) == expected);
    test::check_throws<ArgumentError>([&] { engine.generate_into("a", options, expected.data()); },
                                      {"not GPU memory"});
  }
}

TEST_CASE("a kernel that is asked for by name and does not fit is an error") {
  const std::string kernel = GENERATE("warp", "folded", "thread");
  test::check_throws<UnsupportedError>(
      [&] { Engine{test::fixture("odd").model, driver_named("persistent", kernel)}; },
      {kernel + " kernel", "width 16", "width 15", "automatically"});
}

TEST_CASE("the folded kernel's tables for 27 tokens fit in the 64 KB of the smallest GPU") {
  CHECK(detail::folded::FoldedMemory<MicroShape>::bytes(27) <= std::size_t{64} * 1024);
}

TEST_CASE("the folded kernel gives the CPU's results for up to 32 tokens in the 64 KB of the smallest GPU") {
  const int vocabulary = GENERATE(27, 28, 32);
  CAPTURE(vocabulary);
  const int last = vocabulary - 1;
  const Model model = programs::random_model(Config{1, 16, 4, 64, 16, vocabulary, last, last}, 1);
  Gpu small = find_gpu();
  small.shared_memory = std::size_t{64} * 1024;
#if !MICROGPT_REAL_GPU  // the stand-in can also refuse a launch that asks for more
  struct Restore {
    ~Restore() { simt::faults = {}; }
  } const restore;
  simt::faults.shared_bytes = static_cast<int>(small.shared_memory);
  CHECK(Engine{model, driver_named("auto")}.info().kernel == "folded");
#endif
  const auto make = [&](const Model& same, const Placement& /*placement*/) {
    return std::make_unique<detail::FoldedLauncher<MicroShape>>(same, small, nullptr);
  };
  Engine engine{model, [&](const Model& same, const Placement& placement) {
                  return detail::kernel_driver(make, same, placement);
                }};
  Engine reference{model, cpu_driver};
  const std::vector<int> ids{last, 0, last - 1, 13, last - 2};
  test::check_close(engine.logits(ids).values, reference.logits(ids).values, 1e-4);
  for (const Sampling sampling : {Sampling{1}, Sampling{1, 9, 0.8F}, Sampling{1, 0, 1, 0, 0.2F}}) {
    const Options options{5, 0, {}, sampling};
    CHECK(test::tokens_of(engine.generate({}, options)) == test::tokens_of(reference.generate({}, options)));
  }
}

TEST_CASE("the folded kernel drops its guards only for weights that cannot overflow") {
  const auto cannot_overflow = [](const Model& model) {
    return detail::folded::cannot_overflow(*detail::folded::fold<MicroShape>(model), model.config);
  };
  Model model = test::fixture("names").model;
  CHECK(cannot_overflow(model));
  CHECK_FALSE(cannot_overflow(test::fixture("sharp").model));
  test::edit(model.weights.own_head, [](Matrix& head) { head.values.back() = 1e20F; });
  CHECK_FALSE(cannot_overflow(model));
}

TEST_CASE("a driver runs on the caller's stream") {
  const test::Fixture fixture = test::fixture("names");
  const test::Generation& expected = fixture.generations.back();
  const Stream stream = make_stream();
  for (const test::NamedDriver& driver : test::drivers_for(fixture.model.config)) {
    CAPTURE(driver.name);
    Engine engine{fixture.model, driver.make, {0, stream.get()}};
    CHECK(test::tokens_of(engine.generate(expected.prompt, expected.options)) == expected.samples);
  }
}
