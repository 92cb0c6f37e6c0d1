// What the thread kernel does that no other does. every_driver_test.cpp has the rest.
#include "microgpt_cuda/drivers/thread.cuh"

#include "common/random_model.hpp"
#include "microgpt_cuda/drivers/cpu.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/target.hpp"

using namespace microgpt;

TEST_CASE("the thread kernel works where one of its tables, or neither, fits in shared memory") {
  const test::Fixture fixture = test::fixture("names");
  const std::size_t kilobytes = GENERATE(64, 99);  // sm_75's and sm_86's
  Gpu small = find_gpu();
  small.shared_memory = std::min(small.shared_memory, kilobytes * 1024);
  const auto make = [&](const Model& model, const Placement& /*placement*/) {
    return std::make_unique<detail::ThreadLauncher<MicroShape>>(model, small, nullptr);
  };
  Engine engine{fixture.model, [&](const Model& model, const Placement& placement) {
                  return detail::kernel_driver(make, model, placement);
                }};
  test::check_close(engine.logits(fixture.tokens).values, fixture.tensor("logits").flat(), 1e-4);
  for (const test::Generation& expected : fixture.generations)
    CHECK(test::tokens_of(engine.generate(expected.prompt, expected.options)) == expected.samples);
}

TEST_CASE("each of a thread's streams gives the CPU's results, where the sizes fill no whole groups") {
  const Model model = programs::random_model(Config{1, 12, 3, 22, 6, 9, 8, 8}, 1);
  Engine reference{model, cpu_driver};
  Engine engine{model, thread_driver<Shape<1, 12, 3, 7, 14, 22>>};
  for (const Sampling sampling : {Sampling{1}, Sampling{1, 4, 0.8F}}) {
    const Options options{static_cast<std::uint64_t>(test::effort(7, 500)), 0, {}, sampling};
    CHECK(test::tokens_of(engine.generate({}, options)) == test::tokens_of(reference.generate({}, options)));
  }
  const std::vector<Prompt> texts{std::vector{8, 1, 2}, std::vector{8, 7}, std::vector{8, 0, 3, 3, 5, 8}};
  const auto scores = [&](Engine& scorer) {
    std::vector<double> sums;
    for (const Score& score : scorer.score(texts)) sums.push_back(score.log_probability);
    return sums;
  };
  test::check_close(scores(engine), scores(reference), 1e-4);
}
