// The expected ids and texts are the tokenizers library's. tests/fixtures/make_tokenizers.py writes them.
#include <filesystem>
#include <random>
#include <string>
#include <vector>

#include "microgpt_cuda/io/load.hpp"
#include "support/checks.hpp"
#include "support/files.hpp"

using namespace microgpt;
using detail::Json;
using Ids = std::vector<int>;

namespace {

const std::string fixtures = MICROGPT_SOURCE_DIR "/tests/fixtures/tokenizers/";

Json fixture_json(const std::string& name) { return Json::parse(test::contents(fixtures + name)); }

std::string sorted(const Json& json) { return json.dump(); }

/// With a model's merges last, so that they are read as they are parsed.
std::string as_the_library_saves(const Json& json) {
  nlohmann::ordered_json ordered = nlohmann::ordered_json::parse(json.dump());
  if (const Json& model = detail::field(json, "model"); model.contains("merges")) {
    ordered["model"].erase("merges");
    ordered["model"]["merges"] = nlohmann::ordered_json::parse(model["merges"].dump());
  }
  return ordered.dump();
}

/// A copy of one of the fixtures' folders.
struct Folder : test::Scratch {
  explicit Folder(const std::string& name) { std::filesystem::copy(fixtures + name, path()); }

  std::string read(const std::string& file) const { return test::contents(path(file)); }

  /// Applies a JSON merge patch to a file, which need not exist.
  void patch(const std::string& file, const Json& changes) const {
    Json json = std::filesystem::exists(path(file)) ? Json::parse(read(file)) : Json::object();
    json.merge_patch(changes);
    write(file, as_the_library_saves(json));
  }

  Tokenizer load() const { return load_tokenizer(path()); }

  void check_refused(const std::vector<std::string>& parts) const {
    test::check_throws<ModelError>([&] { load(); }, parts);
  }
};

/// A tokenizer.json that is small enough to damage in every place, and has every kind of part.
Json tiny_tokenizer() {
  Json json = fixture_json("sentencepiece/tokenizer.json");
  json["model"]["vocab"] = {{"<unk>", 0}, {"<s>", 1},    {"▁", 2}, {"a", 3},
                            {"▁a", 4},    {"<0xC3>", 5}, {"aa", 6}};
  json["model"]["merges"] = Json::array({Json::array({"▁", "a"}), "a a"});
  json["added_tokens"].erase(2);
  json["pre_tokenizer"] = Json::parse(R"({"type": "Sequence", "pretokenizers": [
      {"type": "Digits", "individual_digits": true}, {"type": "Metaspace", "replacement": "▁"}]})");
  return json;
}

/// Whether the folder loads. If it does, it must work, and if not, the error must be one line.
bool works_or_is_refused(const test::Scratch& folder) {
  try {
    const Tokenizer tokenizer = load_tokenizer(folder.path());
    detail::require_utf8(tokenizer.decode(tokenizer.with_special_tokens(tokenizer.encode("<s> aaa a"))));
    return true;
  } catch (const ModelError& error) {
    test::check_message(error.what(), {"tokenizer.json"});
  } catch (const ArgumentError& error) {
    test::check_message(error.what(), {"unk_token"});
  }
  return false;
}

}  // namespace

TEST_CASE("every kind of tokenizer gives the tokenizers library's ids and text") {
  const auto texts = fixture_json("inputs.json")["texts"].get<std::vector<std::string>>();
  const Json cases = fixture_json("cases.json");
  REQUIRE(cases.size() > 20);
  for (const Json& expected : cases) {
    INFO(expected["folder"] << ", " << expected["name"]);
    const Folder folder(expected["folder"].get<std::string>());
    for (const auto& file : expected["files"].items()) folder.patch(file.key(), file.value());
    const Tokenizer tokenizer = folder.load();
    CHECK_FALSE(tokenizer.is_characters());
    for (std::size_t i = 0; i < texts.size(); ++i) {
      INFO("text " << i);
      const Ids ids = expected["ids"][i].get<Ids>();
      const Json& decoded = expected["decoded"][i];  // null where it is the text itself
      CHECK(tokenizer.encode(texts[i]) == ids);
      CHECK(tokenizer.decode(ids) == (decoded.is_null() ? texts[i] : decoded.get<std::string>()));
    }
    CHECK(tokenizer.with_special_tokens(tokenizer.encode(texts[2])) == expected["framed"].get<Ids>());
  }
}

TEST_CASE("the lowest rank merges first, and not the longest token") {
  const test::Scratch folder;
  folder.write("vocab.json",
               R"({"a":0, "b":1, "c":2, "d":3, "#":4, "cd":5, "ab":6, "abc":7, "aa":8, "##":9})");
  folder.write("merges.txt", "#version: 0.2\nc d\na b\nab c\na a\n# #\n");
  const Tokenizer tokenizer = load_tokenizer(folder.path());
  CHECK(tokenizer.encode("abcd") == Ids{6, 5});
  CHECK(tokenizer.encode("aaa") == Ids{8, 0});  // the leftmost, on a tie
  CHECK(tokenizer.encode("##") == Ids{9});      // only #version starts a comment
  CHECK(tokenizer.encode("axb") == Ids{6});     // x has no token, and its neighbours merge across it
  CHECK(tokenizer.encode("<|endoftext|>") == Ids{10});
  CHECK(tokenizer.encode(std::string(100'000, 'a')) == Ids(50'000, 8));
}

TEST_CASE("merges that are saved as strings give the same ids as pairs") {
  const Folder folder("byte_level");
  Json merges = Json::array();
  const Json saved = Json::parse(folder.read("tokenizer.json"));
  for (const Json& pair : saved["model"]["merges"]) {
    merges.push_back(pair.at(0).get<std::string>() + " " + pair.at(1).get<std::string>());
  }
  const auto text = fixture_json("inputs.json")["texts"].back().get<std::string>();
  const Ids from_pairs = folder.load().encode(text);
  folder.patch("tokenizer.json", {{"model", {{"merges", merges}}}});
  CHECK(from_pairs.size() < text.size());
  CHECK(folder.load().encode(text) == from_pairs);
}

TEST_CASE("a tokenizer.json with sorted keys, or with Python's NaN, gives the same ids") {
  const Folder folder("byte_level");
  const auto text = fixture_json("inputs.json")["texts"].back().get<std::string>();
  const Ids expected = folder.load().encode(text);
  const std::string saved = folder.read("tokenizer.json");
  folder.write("tokenizer.json", sorted(Json::parse(saved)));
  CHECK(folder.load().encode(text) == expected);
  folder.write("tokenizer.json", saved.substr(0, saved.rfind('}')) + R"(, "note": NaN})");
  CHECK(folder.load().encode(text) == expected);
}

TEST_CASE("a merges.txt that Windows saved, with spaces at the ends of its lines, gives the same ids") {
  const Folder folder("two_files");
  const Ids expected = folder.load().encode("The ferry left gracefully");
  folder.write("merges.txt",
               "\xEF\xBB\xBF" + detail::replace_all(folder.read("merges.txt"), "\n", " \r\n") + " \t");
  CHECK(folder.load().encode("The ferry left gracefully") == expected);
}

TEST_CASE("a stream of any ids only grows, by whole characters, to the library's text") {
  const Json inputs = fixture_json("inputs.json");
  const auto expected = inputs["noise_decoded"].get<std::string>();
  const Tokenizer tokenizer = load_tokenizer(fixtures + "byte_level");
  TextStream stream(tokenizer);
  std::string shown;
  for (const int id : inputs["noise"].get<Ids>()) {
    stream.add(id);
    const std::string piece = stream.text().substr(shown.size(), stream.settled() - shown.size());
    REQUIRE_NOTHROW(detail::require_utf8(piece));
    shown += piece;
  }
  stream.finish();
  CHECK(shown + stream.text().substr(shown.size()) == expected);
}

TEST_CASE("a stream holds back an unfinished character until its last byte or the end") {
  const Tokenizer tokenizer = load_tokenizer(fixtures + "sentencepiece");
  TextStream stream(tokenizer);
  const auto add_bytes = [&](const Ids& bytes) {
    for (const int byte : bytes) stream.add(3 + byte);
  };
  add_bytes({' ', 'a', 0xF0, 0x9F, 0x98});
  stream.add(tokenizer.size());  // as a model with a padded vocabulary can draw
  stream.add(-1);
  CHECK(stream.text() == "a");
  add_bytes({0x80, 0xE6, 0xAD});
  CHECK(stream.text() == "a😀");
  CHECK(stream.settled() == 5);
  SECTION("the end") {
    stream.finish();
    CHECK(stream.text() == "a😀\uFFFD\uFFFD");
  }
  SECTION("another text") {
    stream.clear();
    add_bytes({' ', ' ', 'b'});
    CHECK(stream.text() == " b");
  }
}

TEST_CASE("BPE refuses text that is not UTF-8") {
  const Tokenizer tokenizer = load_tokenizer(fixtures + GENERATE("byte_level", "sentencepiece"));
  test::check_throws<ArgumentError>([&] { tokenizer.encode("ab\xE6\xAD"); }, {"UTF-8", "byte 3"});
}

TEST_CASE("an unk_token that the vocabulary lacks fails only the text that needs it") {
  const test::Scratch folder;
  folder.write("tokenizer.json", R"({"model": {"vocab": {"a": 0}, "merges": [], "unk_token": "<?>"}})");
  const Tokenizer tokenizer = load_tokenizer(folder.path());
  CHECK(tokenizer.encode("a") == Ids{0});
  test::check_throws<ArgumentError>([&] { tokenizer.encode("b"); }, {"unk_token '<?>'"});
}

TEST_CASE("a part of tokenizer.json that is unsupported or damaged is refused by name") {
  const char* const rows[][2] = {
      {R"({"model": {"type": "Unigram"}})", "'Unigram' is not supported"},
      {R"({"model": {"merges": null}})", "without 'merges'"},
      {R"({"model": {"dropout": 0.1}})", "dropout"},
      {R"({"model": {"continuing_subword_prefix": "##"}})", "continuing_subword_prefix"},
      {R"({"model": {"fuse_unk": 1}})", "'fuse_unk' must be true or false"},
      {R"({"model": {"vocab": {"b": 2000000000}}})", "the id of 'b'"},
      {R"({"model": {"vocab": {"b": 3}}})", "no other token"},
      {R"({"model": {"merges": ["a b"]}})", "merge 1 needs 'b'"},
      {R"({"model": {"merges": ["a a", "a a a"]}})", "merge 2 is not two tokens"},
      {R"({"model": {"merges": [["a", "a"], ["a"]]}})", "merge 2 is not two tokens"},
      {R"({"model": {"merges": [["a", "a", "a"]]}})", "merge 1 is not two tokens"},
      {R"({"model": {"merges": [["a", ["a"]]]}})", "merge 1 is not two tokens"},
      {R"({"model": {"merges": [7]}})", "merge 1 is not two tokens"},
      {R"({"model": {"vocab": {"b": [8]}}})", "the id of 'b'"},
      {R"({"normalizer": {"type": "Precompiled"}})", "normalizer 'Precompiled'"},
      {R"({"normalizer": {"type": "Replace", "pattern": {"String": ""}}})", "'Replace' with pattern"},
      {R"({"pre_tokenizer": {"type": "UnicodeScripts"}})", "pre_tokenizer 'UnicodeScripts'"},
      {R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(ab)+"}}})", "(ab)+"},
      {R"({"pre_tokenizer": {"type": "Punctuation", "behavior": "Kept"}})", "behavior \"Kept\""},
      {R"({"pre_tokenizer": {"type": "Metaspace", "replacement": "__"}})", "replacement \"__\""},
      {R"({"pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "x"}})", "scheme"},
      {R"({"post_processor": {"type": "Other"}})", "post_processor 'Other'"},
      {R"({"post_processor": {"single": []}})", "with single"},
      {R"({"decoder": {"type": "WordPiece"}})", "decoder 'WordPiece'"},
      {R"({"decoder": {"decoders": [{"type": "Fuse"}, {"type": "ByteLevel"}]}})", "'ByteLevel' after Fuse"},
      {R"({"decoder": {"decoders": [{"type": "ByteLevel"}, {"type": "Replace", "pattern": {"String": "é"}}]}})",
       "pattern \"é\" after ByteLevel"},
      {R"({"decoder": {"decoders": [{"type": "Fuse"}, {"type": "Strip", "content": " ", "stop": 1}]}})",
       "stop 1 after Fuse"}};
  const test::Scratch folder;
  const auto dump = GENERATE(&sorted, &as_the_library_saves);
  for (const auto& [patch, part] : rows) {
    Json json = tiny_tokenizer();
    json.merge_patch(Json::parse(patch));
    folder.write("tokenizer.json", dump(json));
    test::check_throws<ModelError>([&] { load_tokenizer(folder.path()); }, {"tokenizer.json: ", part});
  }
}

TEST_CASE("a part of a tokenizer that would multiply the work is refused") {
  const auto check_refused = [](const char* place, const Json& value, const char* part) {
    Json json = tiny_tokenizer();
    json[Json::json_pointer(place)] = value;
    const test::Scratch folder;
    folder.write("tokenizer.json", json.dump());
    test::check_throws<ModelError>([&] { load_tokenizer(folder.path()); }, {part});
  };
  check_refused("/added_tokens/0/content", std::string(1025, 'a'), "an added token of more than 1024 bytes");
  check_refused("/normalizer", {{"type", "Prepend"}, {"prepend", std::string(17, 'a')}},
                "a Prepend of more than 16 bytes");
  check_refused("/post_processor/special_tokens/<s>/ids", Ids(257, 1), "a template of more than 256 tokens");
}

TEST_CASE("a folder with only some of a tokenizer says what is missing") {
  const Folder folder("two_files");
  SECTION("a Git LFS pointer") {
    const std::string file = GENERATE("tokenizer.json", "vocab.json", "merges.txt");
    folder.write(file, "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 456318\n");
    folder.check_refused({file, "git lfs pull"});
  }
  SECTION("a merges.txt that ends early") {
    const std::string merges = folder.read("merges.txt");
    folder.write("merges.txt", merges.substr(0, merges.rfind('\n', merges.size() - 2)));
    folder.check_refused({"merges.txt", "truncated"});
  }
  SECTION("a class whose split rule is not in the files") {
    folder.patch("tokenizer_config.json", {{"tokenizer_class", "CLIPTokenizer"}});
    folder.check_refused({"tokenizer_config.json", "'CLIPTokenizer'", "save_pretrained"});
  }
  SECTION("an added token with no id") {
    folder.patch("tokenizer_config.json", {{"added_tokens_decoder", {{"first", "<s>"}}}});
    folder.check_refused({"tokenizer_config.json", "'first'"});
  }
  SECTION("fewer and fewer files") {
    std::filesystem::remove(folder.path("merges.txt"));
    folder.check_refused({"vocab.json and merges.txt", "download"});
    std::filesystem::rename(folder.path("vocab.json"), folder.path("tokenizer.model"));
    folder.check_refused({"tokenizer.model", "save_pretrained"});
    std::filesystem::remove(folder.path("tokenizer.model"));
    CHECK(folder.load().size() == 0);
    test::check_throws<ModelError>([&] { load_tokenizer(folder.path("absent")); }, {"not a folder"});
  }
}

TEST_CASE("a truncated or altered tokenizer.json never crashes") {
  const test::Scratch folder;
  const Json whole = tiny_tokenizer();
  const std::string text = as_the_library_saves(whole);
  const auto works = [&](const std::string& bytes) {
    folder.write("tokenizer.json", bytes);
    return works_or_is_refused(folder);
  };
  REQUIRE(works(text));
  for (std::size_t size = 0; size < text.size(); size += 13) CHECK_FALSE(works(text.substr(0, size)));

  std::mt19937 random(1);
  const Json others = Json::parse(R"([null, true, -1, 2147483647, 1e30, "", "\n", [], {}])");
  const Json leaves = whole.flatten();
  for (const auto& leaf : leaves.items()) {
    for (Json::json_pointer place(leaf.key()); !place.empty(); place.pop_back()) {
      Json altered = whole;
      altered[place] = others[random() % others.size()];
      works(as_the_library_saves(altered));
    }
  }
}
