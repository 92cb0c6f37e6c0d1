// What every driver must compute for a GGUF file. Each test program runs it on its own drivers.
#include <algorithm>

#include "microgpt_cuda/io/load.hpp"
#include "support/checks.hpp"
#include "support/every_driver.hpp"
#include "support/gguf.hpp"

using namespace microgpt;

namespace {

Model gguf_in_f32(const std::string& name) {
  LoadOptions options;
  options.type = ElementType::f32;
  return load(test::gguf_path(name), options);
}

/// The stand-in is too slow for whole contexts.
void check_gguf_logits(Engine& engine, const std::string& name, double tolerance) {
  Matrix expected = test::gguf_expected(name);
  if (engine.info().driver != "cpu") expected.rows = std::min(expected.rows, test::effort(10, expected.rows));
  expected.values.resize(static_cast<std::size_t>(expected.rows) * expected.columns);
  test::check_close(engine.logits(test::gguf_tokens(expected)).values, expected.values, tolerance);
}

}  // namespace

TEST_CASE("a GGUF file of each family gives the logits of the folder that it was made from") {
  const std::string name = GENERATE(from_range(test::gguf_families));
  CAPTURE(name);
  test::on_every_driver(gguf_in_f32(name), [&](Engine& engine) { check_gguf_logits(engine, name, 1e-4); });
}

TEST_CASE("a GGUF file of each block type gives the logits of its dequantised weights, in f32") {
  const std::string name = GENERATE(from_range(test::gguf_block_types));
  CAPTURE(name);
  test::on_every_driver(gguf_in_f32(name), [&](Engine& engine) { check_gguf_logits(engine, name, 1e-4); });
}

TEST_CASE("a GGUF file of each block type gives those logits in its own formats") {
  const std::string name = GENERATE(from_range(test::gguf_block_types));
  CAPTURE(name);
  test::on_every_driver(load(test::gguf_path(name)), [&](Engine& engine) {
    check_gguf_logits(engine, name, 0.02);  // for f16. The logits' own deviation is 1.3
  });
}
