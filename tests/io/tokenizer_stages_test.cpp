// The expected texts and pieces are the tokenizers library's. tests/fixtures/make_tokenizers.py writes them.
#include <string>
#include <vector>

#include "microgpt_cuda/io/tokenizer_files.hpp"
#include "support/checks.hpp"
#include "support/files.hpp"

using namespace microgpt;
using detail::Json;
using Strings = std::vector<std::string>;
namespace files = detail::tokenizer_files;

namespace {

Json fixture(const char* stage) {
  return Json::parse(test::contents(MICROGPT_SOURCE_DIR "/tests/fixtures/tokenizers/stages.json")).at(stage);
}

Strings pieces_of(const Json& root, const std::string& text) {
  const detail::PreTokenizer pre_tokenizer = files::read_pre_tokenizer(root);
  Strings pieces;
  pre_tokenizer.chain([&](detail::Piece piece) { pieces.emplace_back(piece.text); })({text, 1});
  return pieces;
}

Strings cut_by(const std::string& pattern, const std::string& text) {
  return pieces_of({{"pre_tokenizer", {{"type", "Split"}, {"pattern", {{"Regex", pattern}}}}}}, text);
}

std::string repeated(const std::string& text, int times) {
  std::string result;
  while (times-- > 0) result += text;
  return result;
}

}  // namespace

TEST_CASE("every normalizer gives the tokenizers library's text") {
  const Json stage = fixture("normalizers");
  REQUIRE(stage["cases"].size() > 10);
  for (const Json& expected : stage["cases"]) {
    INFO(expected["normalizer"]);
    CHECK(files::read_normalizer(expected)(stage["given"].get<std::string>()).text ==
          expected["text"].get<std::string>());
  }
}

TEST_CASE("every normalizer leaves an empty text empty") {
  const Json stage = fixture("normalizers");
  for (const Json& description : stage["cases"]) {
    INFO(description["normalizer"]);
    CHECK(files::read_normalizer(description)(std::string_view{}).text.empty());
  }
}

TEST_CASE("every pre-tokenizer gives the tokenizers library's pieces") {
  const Json stage = fixture("pre_tokenizers");
  REQUIRE(stage["cases"].size() > 30);
  for (const Json& expected : stage["cases"]) {
    INFO(expected["pre_tokenizer"]);
    CHECK(pieces_of(expected, stage["given"].get<std::string>()) == expected["pieces"].get<Strings>());
  }
}

TEST_CASE("GPT-2's and Llama 3's expressions cut where the library does") {
  const char* const gpt2_rule =
      R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
  const char* const llama3_rule = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
                                  R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  const auto cut = [](const char* rule, const char* text) {
    std::string pieces;
    for (const std::string& piece : cut_by(rule, text)) pieces.append(piece).append("|");
    return pieces;
  };
  // The text, and the pieces that the tokenizers library makes of it for GPT-2 and for Llama 3.
  const char* const rows[][3] = {{"a 12345", "a| 12345|", "a| |123|45|"},
                                 {"a  1", "a| | 1|", "a| | |1|"},
                                 {"I'M", "I|'|M|", "I|'M|"},
                                 {"a\n\nb", "a|\n|\n|b|", "a|\n\n|b|"},
                                 {"x.\ny", "x|.|\n|y|", "x|.\n|y|"},
                                 {"(foo", "(|foo|", "(foo|"},
                                 {"a\tb", "a|\t|b|", "a|\tb|"},
                                 {"x²½", "x|²½|", "x|²½|"}};
  for (const auto& [text, gpt2, llama3] : rows) {
    CHECK(cut(gpt2_rule, text) == gpt2);
    CHECK(cut(llama3_rule, text) == llama3);
  }
}

TEST_CASE("every decoder's stream only grows, to the tokenizers library's text") {
  const Json stage = fixture("decoders");
  REQUIRE(stage["cases"].size() > 8);
  for (Json description : stage["cases"]) {
    INFO(description["decoder"]);
    const auto expected = description["text"].get<std::string>();
    std::vector<int> ids;
    for (const std::string& token : stage["given"].get<Strings>()) {
      description["model"]["vocab"][token] = ids.size();
      ids.push_back(static_cast<int>(ids.size()));
    }
    description["model"]["merges"] = Json::array();
    description["added_tokens"] = {{{"content", "<s>"}, {"special", true}}};
    const Tokenizer tokenizer = files::read_tokenizer_json(description).assemble();
    CHECK(tokenizer.decode(ids) == expected);

    TextStream stream(tokenizer);
    for (int text = 0; text < 2; ++text, stream.clear()) {
      for (const int id : ids) {
        stream.add(tokenizer.special_id("<s>").value_or(0));
        stream.add(id);
        CHECK(detail::starts_with(expected, stream.text()));
      }
      stream.finish();
      CHECK(stream.text() == expected);
    }
  }
}

TEST_CASE("a space mark for the first piece alone needs the text's first character") {
  const auto opens_with_mark = [](const char* normalizer, const char* text) {
    Json description = Json::parse(R"({"model": {"vocab": {"▁": 0, "a": 1}, "merges": []},
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first"}})");
    description["normalizer"] = Json::parse(normalizer);
    return files::read_tokenizer_json(description).assemble().encode(text).at(0) == 0;
  };
  CHECK(opens_with_mark(R"({"type": "Strip", "strip_left": true, "strip_right": true})", "a\n"));
  CHECK(opens_with_mark(R"({"type": "Strip", "strip_left": false, "strip_right": true})", "\na"));
  CHECK_FALSE(opens_with_mark(R"({"type": "Strip", "strip_left": true, "strip_right": false})", "\na"));
  CHECK(opens_with_mark(R"({"type": "Replace", "pattern": {"Regex": "b+"}, "content": "a"})", "b"));
  CHECK_FALSE(opens_with_mark(R"({"type": "Replace", "pattern": {"Regex": "b+"}, "content": "a"})", "bb"));
}

TEST_CASE("what a regular expression has that is not supported is named") {
  const std::string rows[][2] = {{"a*", "can be empty"},
                                 {"a|(?!b)", "can be empty"},
                                 {"(ab)+", "a repeated group"},
                                 {"a+?", "'?' after a repeat"},
                                 {"a{1,3}+", "'+' after a repeat"},
                                 {"a{3,1}", "no count"},
                                 {"(?<=a)b", "another group"},
                                 {"(a", "a ( with no )"},
                                 {"a)", "a ) with no ("},
                                 {"[a", "an early end"},
                                 {"[z-a]", "backwards"},
                                 {"[a-z&&b]", "an operation on sets"},
                                 {R"(\p{Han})", "the property 'Han'"},
                                 {R"(a\b)", R"(the escape \b)"},
                                 {R"(\xE9)", R"(the escape \x)"},
                                 {"(?i:é)", "outside ASCII"},
                                 {"(?i:ss)", "'ss' in either case"},
                                 {std::string(257, '('), "more than 256 parts"},
                                 {std::string(2049, 'a'), "more than 2048 bytes"}};
  for (const auto& row : rows)
    test::check_throws<ModelError>([&] { cut_by(row[0], "a"); }, {row[1], "not supported"});
}

TEST_CASE("a long run of one character needs no deep stack, and a pattern that explodes ends in an error") {
  const std::string spaces(200'000, ' ');
  CHECK(cut_by(R"(\s*[\r\n]+|\s+(?!\S)|\s+)", spaces + " a") == Strings{spaces, " ", "a"});
  test::check_throws<ArgumentError>([] { cut_by(repeated("a?", 40) + "b", std::string(40, 'a')); },
                                    {"4096 steps"});
}

TEST_CASE("a long run of marks is put in order") {
  const detail::NormalForm nfc{true, false};
  CHECK(nfc("q" + repeated("\u0307\u0323", 50'000)) ==
        "q" + repeated("\u0323", 50'000) + repeated("\u0307", 50'000));
}

TEST_CASE("steps that would multiply a text again and again are stopped") {
  const Json step{{"type", "Replace"}, {"pattern", {{"String", "a"}}}, {"content", "aaaaaaaa"}};
  const auto with = [](const char* stage, const char* list, const Json& one, int count) {
    Json description = Json::parse(R"({"model": {"vocab": {"a": 0}, "merges": []}})");
    description[stage] = {{"type", "Sequence"}, {list, std::vector<Json>(count, one)}};
    return files::read_tokenizer_json(description).assemble();
  };
  test::check_throws<ArgumentError>([&] { with("normalizer", "normalizers", step, 64).encode("a"); },
                                    {"64 times"});
  test::check_throws<ModelError>([&] { with("normalizer", "normalizers", step, 65); }, {"64 steps"});
  test::check_throws<ModelError>([&] { with("decoder", "decoders", step, 64); }, {"16 times"});
  test::check_throws<ModelError>([&] { with("pre_tokenizer", "pretokenizers", {{"type", "ByteLevel"}}, 3); },
                                 {"more than 2"});
}
