#include "microgpt_cuda/model/model.hpp"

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
    damage(model);
    test::check_throws<ModelError>([&] { validate(model); }, parts);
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

TEST_CASE("tokens are code points of any length") {
  const Tokenizer tokenizer({"", "a", "é", "한", "😀"});
  CHECK(tokenizer.encode("😀한éa") == std::vector<int>{4, 3, 2, 1});
  CHECK(tokenizer.decode({0, 4, 3, 99, 2, -1, 1}) == "😀한éa");
}

TEST_CASE("a vocabulary of jamo reads and writes syllables") {
  const Tokenizer tokenizer({"\u110B", "\u1172", "\u1167", "\u11BC", "a"});
  CHECK(tokenizer.encode("유영a") == std::vector<int>{0, 1, 0, 2, 3, 4});
  CHECK(tokenizer.encode("\u110B\u1172") == std::vector<int>{0, 1});
  CHECK(tokenizer.decode({0, 1, 0, 2, 3, 3, 4, 1}) == "유영\u11BCa\u1172");
  test::check_throws<ArgumentError>([&] { tokenizer.encode("영한"); }, {"character 2", "'한'"});
  CHECK(tokenizer.settled("a유") == 1);
  CHECK(tokenizer.settled("a영") == 4);
}

TEST_CASE("a vocabulary of syllables takes a prompt that is spelled in jamo") {
  CHECK(Tokenizer({"a", "영"}).encode("\u110B\u1167\u11BC") == std::vector<int>{1});
}

TEST_CASE("a character outside the vocabulary is named with its position") {
  const Tokenizer tokenizer({"a", "é"});
  test::check_throws<ArgumentError>([&] { tokenizer.encode("éa😀"); }, {"character 3", "'😀'", "U+1F600"});
  test::check_throws<ArgumentError>([&] { tokenizer.encode("a\n"); }, {"character 2", "U+000A"});
}

TEST_CASE("text that is not UTF-8 is refused") {
  // A stray continuation, a cut sequence, Latin-1, an overlong form, a surrogate, and past U+10FFFF.
  const std::string bad =
      GENERATE("\x80", "\xE6\xAD", "\xE9xy", "\xC1\xA1", "\xED\xA0\x80", "\xF4\x90\x80\x80");
  test::check_throws<ArgumentError>([&] { Tokenizer({"a"}).encode("a" + bad); }, {"UTF-8", "byte 2"});
}

TEST_CASE("a vocabulary with a repeated or a long token is refused") {
  test::check_throws<ModelError>([] { return Tokenizer({"a", "", "", "a"}); }, {"'a' twice"});
  test::check_throws<ModelError>([] { return Tokenizer({"a", "th"}); }, {"token 1", "'th'"});
}
