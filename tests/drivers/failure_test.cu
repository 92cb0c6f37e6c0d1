// What goes wrong on a GPU ends in a clear exception, and leaves its memory as it was.
#include <future>
#include <optional>

#include "common/drivers.hpp"
#include "common/random_large_model.hpp"
#include "common/random_model.hpp"
#include "microgpt_cuda/core/resources.cuh"
#include "microgpt_cuda/engine.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/target.hpp"

using namespace microgpt;

namespace {

struct Case {
  Model model;
  test::NamedDriver driver;

  Engine make(const Placement& placement = {}) const { return {model, driver.make, placement}; }
};

/// Every driver, on a small model and on one that takes the operators.
std::vector<Case> every_case(int width = 16) {
  const Config large = programs::gpt2_config(1, width, 2, 32, 27);
  std::vector<Case> cases;
  for (const Model& model : {test::fixture("names").model, programs::random_large_model(large, 1)}) {
    for (const test::NamedDriver& driver : test::drivers_for(model.config)) cases.push_back({model, driver});
    cases.push_back({model, {"auto", programs::driver_named("auto")}});
  }
  return cases;
}

std::vector<int> sample(Engine& engine) {
  return engine.generate(std::vector<int>{3}, {1, 0, 2, {0}}).at(0).tokens;
}

std::vector<int> sample(const Case& each) {
  Engine engine = each.make();
  return sample(engine);
}

std::size_t free_memory() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "query the GPU's memory");
  return free;
}

/// While it lasts, there is room for only `count` allocations, or on a GPU for that many pages.
class Shortage {
 public:
  Shortage(const Shortage&) = delete;
  Shortage& operator=(const Shortage&) = delete;
#if MICROGPT_REAL_GPU
  explicit Shortage(int count) {
    constexpr std::size_t page = std::size_t{2} << 20;
    const Buffer<char> spared(count * page);
    for (std::size_t bytes = page << 16; bytes >= page;) {
      try {
        taken_.emplace_back(bytes);
      } catch (const DeviceError&) {
        bytes /= 2;
      }
    }
  }

 private:
  std::vector<Buffer<char>> taken_;
#else
  explicit Shortage(int count) { simt::faults.allocations_left = count; }
  ~Shortage() { simt::faults = {}; }
#endif
};

/// Whether `use` gets by during a shortage. If not, it must have said what to do.
template <class Use>
bool gets_by(int count, Use use) try {
  const Shortage shortage(count);
  use();
  return true;
} catch (const DeviceError& error) {
  test::check_message(error.what(), {"free"});
  return false;
}

/// In a shortage, CUDA gives up some memory of its own. The stand-in counts every byte.
void check_no_leak(std::size_t before) {
  CHECK((MICROGPT_REAL_GPU ? free_memory() >= before : free_memory() == before));
}

/// Calls that need more of every buffer than `sample`, and on a small model another driver.
std::vector<int> ask_for_more(Engine& engine) {
  const std::vector<int> ids(test::effort(3, 17), 4);
  std::vector<int> tokens = engine.generate(ids, {2, 0, 2, {0}, 0, 1.5F}).at(1).tokens;
  tokens.push_back(static_cast<int>(1000 * engine.score(ids).at(0).log_probability));
  Session session = engine.session(4);
  session.feed(std::vector<int>{5});
  tokens.push_back(session.step({0}));
  return tokens;
}

}  // namespace

TEST_CASE("wherever memory runs out, an engine throws, leaks nothing, and works once there is room",
          "[alone]") {
  int failures = 0;
  for (const Case& each : every_case(test::effort(8, 512))) {
    CAPTURE(each.driver.name, describe(each.model.config));
    const std::vector<int> expected = sample(each);  // which loads the kernels too, for good
    const std::size_t before = free_memory();
    for (int count = 0; count < 200; ++count, ++failures) {
      std::optional<Engine> engine;
      std::vector<int> tokens;
      const bool enough = gets_by(count, [&] { tokens = sample(engine.emplace(each.make())); });
      if (engine) CHECK((enough ? tokens : sample(*engine)) == expected);
      if (enough) break;
    }
    check_no_leak(before);
  }
  CHECK((failures >= 4 && failures < 200));
}

TEST_CASE("an engine that runs out of memory as its buffers grow gives the same results afterwards",
          "[alone]") {
  const Case each = GENERATE(
      Case{programs::random_model({1, 16, 4, 64, 32}, 1), {"auto", programs::driver_named("auto")}},
      Case{programs::random_large_model(programs::gpt2_config(1, test::effort(8, 512), 2, 32, 27), 1),
           {"graph", programs::driver_named("graph")}});
  const auto warm = [&] {
    Engine engine = each.make();
    sample(engine);
    return engine;
  };
  std::optional<Engine> engine = warm();
  const std::vector<int> expected = ask_for_more(*engine);
  engine.reset();
  const std::size_t before = free_memory();
  int count = 0;
  for (; !gets_by(count, [&, &fresh = engine.emplace(warm())] { ask_for_more(fresh); });
       count += test::effort(3, 1)) {
    REQUIRE(count < 200);
    CHECK(ask_for_more(*engine) == expected);
  }
  engine.reset();
  check_no_leak(before);
  CHECK((count > 0 || MICROGPT_REAL_GPU));  // where small buffers fit in the pages that it has
}

TEST_CASE("engines that come and go leave the GPU's memory as it was", "[alone]") {
  const std::vector<Case> cases = every_case();
  for (const Case& each : cases) sample(each);
  const std::size_t before = free_memory();
  for (int made = 0; made < test::effort(static_cast<int>(cases.size()), 1000); ++made)
    sample(cases[made % cases.size()]);
  CHECK(free_memory() == before);
}

TEST_CASE("a GPU that does not exist is an error for every driver") {
  const int device = GENERATE(-1, 99);
  for (const Case& each : every_case()) {
    CAPTURE(each.driver.name);
    test::check_throws<DeviceError>([&] { each.make({device}); },
                                    {"no GPU " + std::to_string(device), "choose one from 0"});
  }
}

TEST_CASE("threads can share a model and a GPU, each with an engine of its own") {
  const std::vector<Case> cases = every_case();
  std::vector<std::vector<int>> expected(cases.size());
  for (std::size_t i = 0; i < cases.size(); ++i) expected[i] = sample(cases[i]);
  const auto run_all = [&](std::size_t first) {
    int wrong = 0;
    for (std::size_t i = first; i < first + cases.size() * test::effort(1, 5); ++i)
      wrong += sample(cases[i % cases.size()]) == expected[i % cases.size()] ? 0 : 1;
    return wrong;
  };
  std::vector<std::future<int>> threads(test::effort(2, 4));
  for (std::size_t i = 0; i < threads.size(); ++i)
    threads[i] = std::async(std::launch::async, run_all, 3 * i);
  for (auto& thread : threads) CHECK(thread.get() == 0);
}

#if !MICROGPT_REAL_GPU
TEST_CASE("memory that CUDA does not call free is used if it can be allocated") {
  for (const Case& each : every_case()) {
    CAPTURE(each.driver.name);
    const std::vector<int> expected = sample(each);
    simt::faults.none_free = true;
    CHECK(sample(each) == expected);
    simt::faults = {};
  }
}

// On a GPU, other_architecture.cu does this.
TEST_CASE("no driver can be made without code for the GPU, and each says how to rebuild") {
  const std::vector<Case> cases = every_case();
  const std::size_t before = free_memory();
  simt::faults.no_code = true;
  for (const Case& each : cases) {
    CAPTURE(each.driver.name);
    test::check_throws<DeviceError>([&] { each.make(); },
                                    {"built for another GPU", "-DCMAKE_CUDA_ARCHITECTURES=75"});
  }
  simt::faults = {};
  CHECK(free_memory() == before);
}
#endif
