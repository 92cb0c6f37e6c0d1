// Schemas, regular expressions and grammars. tests/compare_schemas.py holds many more answers to a validator.
#include "microgpt_cuda/grammars.hpp"

#include <nlohmann/json.hpp>
#include <random>
#include <regex>

#include "cli/run.hpp"
#include "microgpt_cuda/chat.hpp"
#include "microgpt_cuda/drivers/cpu.hpp"
#include "support/chat_folder.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"

using namespace microgpt;
using Json = nlohmann::json;
using test::run;

#ifndef MICROGPT_XGRAMMAR

TEST_CASE("without their component, constraints are refused by name") {
  test::check_failed(run({"microgpt", "generate", "--regex", "a"}), 1, {"microgpt_cuda::grammars"});
  CHECK_THROWS_WITH(Grammars(Model{}), Catch::Matchers::EndsWith("and link it"));
}

#else

namespace {

const Model& bytes_model() {
  static const Model model = test::folder_fixture("gpt2").model;
  return model;
}

const Grammars& grammars() {
  static const Grammars kept(bytes_model());
  return kept;
}

/// Whether some tokens of one byte each spell `text` under `constraint`, and may end there.
bool can_write(const Constraint& constraint, const std::string& text) {
  const std::vector<std::string>& tokens = bytes_model().tokenizer.tokens();
  const auto matcher = detail::start_matching(constraint);
  for (const char byte : text) {
    const auto id =
        static_cast<int>(std::find(tokens.begin(), tokens.end(), std::string(1, byte)) - tokens.begin());
    TokenMask allowed(constraint.vocabulary());
    matcher->allow_next(allowed);
    if (!allowed.allows(id)) return false;
    matcher->add(id);
  }
  return matcher->is_complete();
}

bool schema_takes(const char* schema, const std::string& text) {
  return can_write(*grammars().json_schema(schema), text);
}

Options under(std::shared_ptr<const Constraint> constraint, std::uint64_t samples = 1) {
  Options options{samples, 0, {}, {1, 0, 1, 7}};
  options.constraint = std::move(constraint);
  return options;
}

}  // namespace

TEST_CASE("a JSON string has no raw control character, no broken UTF-8 and no half of a character") {
  for (const char* schema : {R"({"type": "string"})", R"({"maxLength": 9})", R"({"pattern": ".*"})",
                             R"({"pattern": "^[ -~]+\\u00e9[^0-9-]\\S$|^[\\s\\S]$"})", "{}"}) {
    CAPTURE(schema);
    CHECK(schema_takes(schema, "\"aé한😀\""));
    for (const char* inside :
         {"\t", "\x01", "\n", "\xc0\x80", "\xe0\x80\x80", "\xed\xa0\x80", "\xf0\x80\x80\x80",
          "\xf4\x90\x80\x80", "\x80", "\xc3", "\\ud800", "\\uDC00", "\\", "\""})
      CHECK_FALSE(schema_takes(schema, detail::message('"', inside, '"')));
  }
  CHECK(schema_takes("{}", R"("\t\\ud800\ud7ff")"));
  CHECK(can_write(*grammars().regex("[^a]+"), "\t\\ud800"));
  CHECK_FALSE(can_write(*grammars().regex("[^a]+"), "\xed\xa0\x80"));
}

TEST_CASE("a schema fixes the whitespace, and means what it does to a validator") {
  const char* one_enum = R"({"properties": {"b": {"enum": ["x"]}, "a": true}, "required": ["b", "c"]})";
  CHECK(schema_takes(one_enum, R"({"b": "x", "a": [1, {}], "c": null})"));
  CHECK(schema_takes(one_enum, R"({"b": "x", "c": 1})"));
  for (const char* text : {"{\n\"b\": \"x\", \"c\": 1}", R"({"b":  "x", "c": 1})", R"({"b": "x"})"})
    CHECK_FALSE(schema_takes(one_enum, text));
  CHECK(schema_takes(R"({"type": "object"})", R"({"any": [true]})"));
  CHECK(schema_takes(R"({"type": "array"})", R"([1, "a"])"));
  CHECK_FALSE(schema_takes(R"({"minimum": 5})", "4"));
  CHECK_FALSE(schema_takes(R"({"type": "string", "enum": ["a", 1]})", "1"));
  CHECK_FALSE(schema_takes(R"({"pattern": "^(ab+)?$"})", R"("b")"));
  CHECK_FALSE(schema_takes(R"({"pattern": "^(ab+|c){2,}$"})", R"("ccbc")"));
  CHECK(schema_takes(R"({"pattern": "^(?:a[?]\\?)??é?b{2,}$"})", R"("a??bbb")"));
  CHECK_FALSE(schema_takes(R"({"pattern": "\\W|[^\\d]"})", "\"٢\""));
  CHECK(schema_takes(R"({"format": "uri", "minLength": 1, "maxLength": 2083})", R"("https://a.org/b")"));
  CHECK(schema_takes(R"({"const": "a", "enum": ["a"], "type": "string"})", R"("a")"));
  CHECK(schema_takes(R"({"prefixItems": [{"type": "null"}], "minItems": 2})", "[null, 1]"));
  CHECK(schema_takes(R"({"oneOf": [{"type": "array"}, {"type": "null"}, {"enum": ["a", 1]}]})", "[]"));
  CHECK(schema_takes(R"({"format": "date"})", R"("2024-02-29")"));
  CHECK_FALSE(schema_takes(R"({"format": "date"})", R"("2100-02-29")"));
  CHECK(schema_takes(R"({"items": {"$ref": "#"}, "title": "Nests", "x-own": 1})", "[[], [[]]]"));
}

TEST_CASE("what cannot be enforced is refused by name, each time") {
  const auto refuses = [](const std::string& schema, const std::vector<std::string>& parts) {
    CAPTURE(schema);
    for (int time = 0; time < 2; ++time)
      test::check_throws<ArgumentError>([&] { grammars().json_schema(schema); }, parts);
  };
  refuses(R"({"properties": {"a": {"uniqueItems": true}}})",
          {"uniqueItems", "#/properties/a", "not enforced"});
  refuses(R"({"$defs": {"a": {"not": {}}}})", {"'not'", "#/$defs/a"});
  refuses(R"({"type": "string", "maxlength": 3})", {"maxlength"});
  refuses(R"({"enum": ["a"], "minLength": 2})", {"minLength", "beside"});
  refuses(R"({"pattern": "a+", "maxLength": 2})", {"maxLength", "beside"});
  refuses(R"({"pattern": "a\"b"})", {"pattern", "a quote"});
  refuses(R"({"pattern": "\\bword"})", {"pattern", "\\b"});
  refuses(R"({"pattern": "a(?!b)c"})", {"pattern", "looks around"});
  refuses(R"({"minimum": 0.1234567})", {"minimum", "six decimals"});
  refuses(R"({"exclusiveMinimum": 0.1, "exclusiveMaximum": 0.100001})", {"no number"});
  refuses(R"({"type": []})", {"type"});
  refuses(R"({"const": 12345678901234567890})", {"63 bits"});
  refuses(R"({"format": "colour"})", {"format", "colour"});
  refuses(R"({"type": "number", "multipleOf": 0.5})", {"multipleOf"});
  refuses(R"({"oneOf": [{"type": "integer"}, {"type": "number"}]})", {"oneOf"});
  refuses(R"({"oneOf": [{"type": "null"}, {"minimum": 0}]})", {"oneOf", "both choice 0 and 1"});
  refuses(R"({"maxLength": -1})", {"maxLength", "0 or more"});
  refuses(R"({"format": "uuid", "maxLength": 35})", {"maxLength", "beside"});
  refuses(R"({"exclusiveMinimum": 1e15})", {"exclusiveMinimum", "too large"});
  refuses(R"({"allOf": [{}, {}]})", {"allOf"});
  refuses(R"({"$ref": "other.json"})", {"$ref"});
  refuses(R"({"anyOf": [{"$ref": "#"}]})", {"$ref", "itself"});
  refuses(R"({"oneOf": [{"type": "array"}, {"$ref": "#/oneOf/0/items"}]})", {"$ref", "must point"});
  refuses(R"({"oneOf": [{"required": ["a"], "type": "object"}, {"minLength": 1, "required": ["a"],
              "properties": {"a": {"$ref": "#/oneOf/1/properties/a"}}}]})",
          {"$ref", "itself"});
  refuses(R"({"required": ["a"], "additionalProperties": false})", {"required", "\"a\""});
  refuses(R"({"type": "integer", "minimum": 2, "maximum": 1})", {"minimum"});
  refuses(R"({"type": "text"})", {"text"});
  refuses("{", {"the schema", "ends too early"});
  refuses(std::string(65, '['), {"64 levels"});
  refuses(std::string(detail::GrammarCompiler::max_bytes + 1, ' '), {"65537 bytes", "65536"});
  test::check_throws<ArgumentError>([] { grammars().regex("a(?=b)"); }, {"regular expression", "ookahead"});
  test::check_throws<ArgumentError>([] { grammars().regex("a^b"); }, {"regular expression", "'^'"});
  CHECK_THROWS_WITH(grammars().regex("a^b"), Catch::Matchers::EndsWith("found in the middle"));
  test::check_throws<ArgumentError>([] { grammars().grammar("root ::= other"); }, {"the grammar", "other"});
}

TEST_CASE("the latest constraints are kept") {
  const Grammars own(bytes_model());
  const auto first = own.regex("0"), second = own.regex("1");
  CHECK(own.regex("0") == first);
  for (std::size_t i = 2; i <= detail::GrammarCompiler::most_kept; ++i) own.regex(std::to_string(i));
  CHECK(own.regex("0") == first);
  CHECK(own.regex("1") != second);
}

TEST_CASE("forced text is spelt with the longest tokens, and can be taken back") {
  const Tokenizer& tokenizer = bytes_model().tokenizer;
  const auto matcher = detail::start_matching(*grammars().regex("a cat[0-9]"));
  const std::vector<int> forced = matcher->forced(8);
  CHECK(forced == tokenizer.encode("a cat"));
  CHECK(matcher->forced(1).size() == 1);
  for (const int token : forced) matcher->add(token);
  CHECK(matcher->forced(8).empty());
  matcher->take_back(static_cast<int>(forced.size()));
  CHECK(matcher->forced(8) == forced);
}

TEST_CASE("samples follow their constraint, and one that is cut off says so") {
  Engine engine{bytes_model(), cpu_driver};
  Options options = under(grammars().regex("(yes|no), [0-9]{1,3}"), 20);
  for (const Sample& sample : engine.generate("so", options)) {
    CHECK(std::regex_match(sample.reply(), std::regex("(yes|no), [0-9]{1,3}")));
    CHECK(sample.finish == Finish::end);
  }
  options.max_tokens = 2;
  CHECK(engine.generate("so", options).at(0).finish == Finish::length);
  CHECK(engine.generate("so", under(grammars().grammar("root ::= \"a\" b\nb ::= \"é\""))).at(0).reply() ==
        "aé");

  options.heal = true;
  test::check_throws<ArgumentError>([&] { engine.generate("so", options); }, {"healing", "constraint"});
  Engine names{test::fixture("names").model, cpu_driver};
  test::check_throws<ArgumentError>([&] { names.generate("a", under(grammars().json())); },
                                    {"made for a model of"});
  test::check_throws<ArgumentError>(
      [&] { names.generate("a", under(Grammars(names.model()).regex("[0-9]"))); },
      {"constraint", "at least one"});
}

TEST_CASE("a chat's constrained answer ends at the template's end of turn") {
  Engine engine{test::ChatFolder().load(), cpu_driver};
  Chat chat(engine);
  chat.options.constraint = Grammars(engine.model()).json_schema(R"({"const": [1]})");
  for (const char* question : {"One?", "Two?"}) {
    const Sample answer = chat.say(question);
    CHECK(answer.text == "[1]");
    CHECK(answer.finish == Finish::end);
  }
}

TEST_CASE("the command takes a schema, a regular expression or a grammar") {
  const auto generate = [](std::vector<std::string> words, const std::string& input = "") {
    words.insert(words.begin(), {"microgpt", "generate", test::folder_path("gpt2"), "--prompt", "so"});
    return run(words, input);
  };
  CHECK(generate({"--json-schema", "-"}, "\xef\xbb\xbf{\r\n\"const\": [1]}\r\n").output == "so[1]\n");
  CHECK(generate({"--grammar", "-"}, "# Two rules\r\nroot ::= \"a\" b\r\nb ::= \"c\"\r\n").output ==
        "soac\n");
  CHECK(run({"microgpt", "generate", "--regex", "em{2}a", "-n", "2"}).output == "emma\nemma\n");
  CHECK(generate({"--regex", "1234", "--max-tokens", "1"}).errors.find("1 answer was cut off") == 0);
  CHECK(generate({"--regex", "1234"}).errors.find("cut off") == std::string::npos);
  test::check_failed(generate({"--json-schema", "-"}, R"({"if": {}})"), 1, {"standard input", "'if'"});
  test::check_failed(generate({"--regex", "(a"}), 2, {"regular expression"});
  test::check_failed(generate({"--regex", "a", "--grammar", "-"}), 2, {"--regex", "--grammar"});
  test::check_failed(run({"microgpt", "generate", "--prompt-file", "-", "--grammar", "-"}), 2,
                     {"standard input"});
}

TEST_CASE("the example of JSON writes an object for each line") {
  test::ChatFolder folder;
  folder.write("generation_config.json", R"({"eos_token_id": 2})");
  const auto lines = run({"microgpt_fill_json", folder.path()}, "Ada is 36.\nBo is 7.\n").lines();
  REQUIRE(lines.size() == 2);
  for (const std::string& line : lines) CHECK(Json::parse(line).at("age") <= 130);
}

#endif
