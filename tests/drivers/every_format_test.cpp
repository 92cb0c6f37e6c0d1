// What every driver must compute in 8 bits, and in 4 bits in groups of 32.
#include <vector>

#include "common/random_large_model.hpp"
#include "microgpt_cuda/drivers/cpu.hpp"
#include "support/checks.hpp"
#include "support/every_driver.hpp"
#include "support/quantized.hpp"

using namespace microgpt;

TEST_CASE("w8 and w4g32 give the logits of their rounded weights, at once and step by step") {
  // Rows that are not whole groups, a tied head and one of its own.
  Config config = GENERATE(programs::gpt2_config(1, 72, 3, test::effort(3, 40), 50),
                           programs::llama_config(2, 64, 2, 1, 48, test::effort(3, 40), 70));
  config.tied_head = !config.gated_mlp;
  config.type = ElementType::f16;
  const Format format = GENERATE(Format::w8, Format::w4g32);
  config.format = format;
  CAPTURE(describe(config), name(format));
  const Model model = programs::random_large_model(config, 1);
  std::vector<int> ids(config.context);
  for (int i = 0; i < config.context; ++i) ids[i] = (i * i + 7) % config.vocabulary;
  const Matrix expected = Engine{test::rounded_model(model, format, Format::w8), cpu_driver}.logits(ids);

  test::on_every_driver(model, [&](Engine& engine) {
    const double tolerance = engine.info().driver == "cpu" ? 0 : 0.02;  // a GPU's activations are f16
    test::check_close(engine.logits(ids).values, expected.values, tolerance);
    Session session = engine.session(config.context);
    for (int position = 0; position < 3; ++position) {
      session.feed(std::vector<int>{ids[position]});
      test::check_close(session.logits(),
                        std::vector<float>(expected.row(position), expected.row(position + 1)), tolerance);
    }
  });
}
