#include "microgpt_cuda/model/model.hpp"

#include <type_traits>

#include "support/checks.hpp"
#include "support/fixtures.hpp"

using namespace microgpt;

TEST_CASE("the bundled model is Karpathy's microGPT") {
  const Model model = test::fixture("names").model;
  CHECK(describe(model.config) == "1 layer, width 16, 4 heads, MLP width 64, context 16, vocabulary 27");
  CHECK(model.config.parameters() == 4192);
  CHECK(model.tokenizer.decode({26, 0, 25, 26}) == "az");
}

TEST_CASE("a model whose parts disagree is refused, with the part named") {
  const auto check_refused = [](auto damage, const std::vector<std::string>& parts) {
    Model model = test::fixture("names").model;
    const auto damage_and_validate = [&] {
      damage(model);  // a tensor refuses a matrix of the wrong size at once
      validate(model);
    };
    test::check_throws<ModelError>(damage_and_validate, parts);
  };
  check_refused([](Model& m) { m.config.heads = 0; }, {"heads is 0"});
  check_refused([](Model& m) { m.config.heads = 3; }, {"3 heads", "16"});
  check_refused([](Model& m) { m.config.end_token = 27; }, {"end_token is 27"});
  check_refused([](Model& m) { m.config.norm_epsilon = 0; }, {"norm_epsilon"});
  check_refused([](Model& m) { m.config.layers = 2; }, {"1 layers", "2"});
  check_refused([](Model& m) { m.config.tied_head = true; }, {"own_head"});
  check_refused([](Model& m) { m.weights.layers[0].mlp_up = Matrix(16, 64); },
                {"mlp_up", "[16, 64]", "[64, 16]"});
  check_refused([](Model& m) { test::edit(m.weights.layers[0].qkv, [](Matrix& w) { w.values.pop_back(); }); },
                {"767 values", "48 x 16"});
  check_refused([](Model& m) { test::edit(m.weights.own_head, [](Matrix& w) { w.row(2)[5] = -HUGE_VALF; }); },
                {"infinity", "[2, 5]"});
  check_refused([](Model& m) { m.tokenizer = Tokenizer({"a"}); }, {"1 entries", "27"});
}

TEST_CASE("a Rotary can be a constant, and the config's divisors slow its pairs") {
  static_assert(std::is_trivially_copyable_v<Rotary>);
  constexpr Rotary rotary{16, 1};
  Config config;
  config.rotary = rotary;
  CHECK(config.frequencies(rotary) == std::vector{1.F, 0.25F});
  config.rope_divisors = {2, 4};
  CHECK_NOTHROW(validate(config));
  CHECK(config.frequencies(rotary) == std::vector{0.5F, 0.0625F});
  config.rope_divisors = {2, 0};
  test::check_throws<ModelError>([&] { validate(config); }, {"divisor is 0"});
  config.rope_divisors = {2};
  test::check_throws<ModelError>([&] { validate(config); }, {"1 divisors for 2 pairs"});
}

TEST_CASE("int4_layers goes with no other quantised format") {
  Config config;
  config.type = ElementType::f16;
  config.int4_layers = true;
  for (const Format format : {Format::w8, Format::w4g32}) {
    config.format = format;
    test::check_throws<ModelError>([&] { validate(config); }, {"int4_layers", name(format)});
  }
  for (const Format format : {Format::w4, Format::dense}) {
    config.format = format;
    CHECK_NOTHROW(validate(config));
  }
}
