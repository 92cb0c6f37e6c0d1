#include "microgpt_cuda/model/tokenizer.hpp"

#include "support/checks.hpp"

using namespace microgpt;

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

TEST_CASE("a syllable is not settled while a jamo could still join it") {
  const Tokenizer tokenizer({"\u110B", "\u1167", "\u11BC", "a"});
  TextStream stream(tokenizer);
  for (const int id : {3, 0, 1}) stream.add(id);
  CHECK(stream.text() == "a여");
  CHECK(stream.settled() == 1);
  SECTION("until one does") {
    stream.add(2);
    CHECK(stream.text() == "a영");
  }
  SECTION("or the text ends") { stream.finish(); }
  CHECK(stream.settled() == 4);
}

TEST_CASE("a model with no tokenizer takes no text, and its ids have none") {
  const Tokenizer none;
  CHECK(none.size() == 0);
  CHECK_FALSE(none.is_characters());
  CHECK(none.decode({0, 1}).empty());
  test::check_throws<ArgumentError>([&] { none.encode("a"); }, {"no tokenizer", "give ids"});
}
