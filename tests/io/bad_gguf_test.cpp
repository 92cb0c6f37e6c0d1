// GGUF files that are damaged, past a limit, or of a kind that the library lacks.
#include <random>

#include "fuzz/alter.hpp"
#include "fuzz/seeds.hpp"
#include "support/checks.hpp"
#include "support/gguf.hpp"

using namespace microgpt;
using test::Gguf;

namespace {

void check_bad_gguf(const std::string& bytes, const std::vector<std::string>& parts) {
  test::check_throws<ModelError>([&] { validate(load_from_memory(bytes)); }, parts);
}

/// A file with one key, "k", whose value has this type and these bytes.
std::string gguf_of_value(std::uint32_t type, const std::string& value) {
  return Gguf::header(0, 1) + Gguf::text("k") + Gguf::number(type) + value;
}

std::string list_start(std::uint32_t type, std::uint64_t size) {
  return Gguf::number(type) + Gguf::number(size);
}

}  // namespace

TEST_CASE("each type of GGUF's values is read with its width and sign") {
  const auto read = [](std::uint32_t type, const std::string& value) {
    return detail::gguf::parse(gguf_of_value(type, value)).metadata.at("k").dump();
  };
  const std::string ones(8, '\xFF');
  CHECK(read(0, ones) == "255");
  CHECK(read(2, ones) == "65535");
  CHECK(read(4, ones) == "4294967295");
  CHECK(read(10, ones) == "18446744073709551615");
  CHECK(read(1, "\x80") == "-128");
  CHECK(read(3, Gguf::number<std::int16_t>(-300)) == "-300");
  CHECK(read(5, Gguf::number<std::int32_t>(-70000)) == "-70000");
  CHECK(read(11, Gguf::number<std::int64_t>(-5000000000)) == "-5000000000");
  CHECK(read(6, Gguf::number(0.5F)) == "0.5");
  CHECK(read(12, Gguf::number(0.1)) == "0.1");
  CHECK(read(9, list_start(9, 2) + list_start(7, 1) + '\1' + list_start(8, 1) + Gguf::text("é")) ==
        R"([[true],["é"]])");
}

TEST_CASE("a GGUF header that is damaged or past a limit is refused before anything is allocated for it") {
  const std::uint64_t huge = std::uint64_t{1} << 63;
  check_bad_gguf("GGUF", {"truncated"});
  check_bad_gguf("GGUF" + Gguf::number<std::uint32_t>(1), {"version 1"});
  check_bad_gguf("GGUF" + Gguf::number<std::uint32_t>(3 << 24), {"big-endian"});
  check_bad_gguf(Gguf::header(65537, 0), {"65537 tensors", "65536"});
  check_bad_gguf(Gguf::header(0, huge), {"keys", "65536"});
  check_bad_gguf(Gguf::header(0, 1) + Gguf::number(~std::uint64_t{0}), {"truncated"});
  check_bad_gguf(Gguf::header(1, 0) + Gguf::text("t") + Gguf::number<std::uint32_t>(5), {"5 dimensions"});
  check_bad_gguf(gguf_of_value(13, "x"), {"unknown type 13"});
  check_bad_gguf(Gguf::header(0, 1) + Gguf::text("\xE9"), {"not UTF-8"});
  check_bad_gguf(gguf_of_value(9, list_start(0, huge)), {"8388608 entries"});
  check_bad_gguf(gguf_of_value(9, list_start(9, 1 << 23) + list_start(0, 1)), {"8388608 entries"});
  std::string nested;
  for (int depth = 0; depth < 9; ++depth) nested += list_start(9, 1);
  check_bad_gguf(gguf_of_value(9, nested), {"8 levels"});
  const std::string entry = Gguf::text("k") + Gguf::number<std::uint32_t>(0) + "x";
  check_bad_gguf(Gguf::header(0, 2) + entry + entry, {"'k' twice"});
  const std::string tensor = Gguf::text("t") + std::string(16, '\0');
  check_bad_gguf(Gguf::header(2, 0) + tensor + tensor, {"'t' is stored twice"});

  const test::Scratch folder;
  const std::string path = folder.write("long.gguf", gguf_of_value(8, Gguf::number<std::uint64_t>(1 << 27)));
  std::filesystem::resize_file(path, 1 << 28);
  test::check_throws<ModelError>([&] { load(path); }, {"long.gguf", "134217728 bytes"});
}

TEST_CASE("metadata that the library cannot follow is refused by its key") {
  const auto check = [](const char* key, const nlohmann::json& value, const char* part) {
    check_bad_gguf(Gguf::fixture("mistral").with({{key, value}}).bytes(), {key, part});
  };
  check("general.architecture", "phi3", "gemma3, gpt2, gptneox, llama, qwen2, qwen3, smollm3");
  check("general.architecture", nullptr, "has no");
  check("general.architecture", "llam\xE1", "UTF-8");
  check("general.type", "adapter", "the model's own file");
  check("general.alignment", 0, "1 or more");
  check("llama.block_count", nullptr, "has no");
  check("llama.attention.layer_norm_rms_epsilon", "small", "a number");
  check("llama.attention.head_count", {2, 2}, "whole number");
  check("llama.context_length", 1 << 21, "1048576");
  check("llama.expert_count", 8, "experts");
  check("llama.attention.causal", false, "later tokens");
  check("llama.attention.value_length", 4, "another size");
  check("llama.rope.scaling.type", "longrope", "'longrope' scaling");
  check_bad_gguf(Gguf::fixture("mistral").with({{"split.count", 3}}).bytes(), {"3 files", "--merge"});
  check_bad_gguf(Gguf::fixture("mistral").with({{"llama.block_count", 1 << 20}}).bytes(),
                 {"only 12 tensors"});
}

TEST_CASE("a GGUF tensor that does not fit is refused by its name") {
  const auto check = [](const char* name, const nlohmann::json& patch, std::vector<std::string> parts) {
    Gguf file = Gguf::fixture("Q8_0");
    file.tensors.merge_patch({{name, patch}});
    parts.emplace_back(name);
    check_bad_gguf(file.bytes(), parts);
  };
  const char* up = "blk.0.ffn_up.weight";
  check(up, nullptr, {"missing"});
  check(up, {{"type", 11}}, {"Q3_K", "F32, F16, BF16, Q8_0"});
  check(up, {{"type", 23}}, {"IQ4_XS"});
  check(up, {{"type", 1000}}, {"type 1000"});
  check(up, {{"type", 12}}, {"rows of 64", "Q4_K blocks of 256"});
  check(up, {{"sizes", {32, 64}}}, {"[64, 32]", "needs [32, 64]"});
  check(up, {{"sizes", {64, 32, 2}}}, {"[2, 32, 64]"});
  check(up, {{"offset", 32}}, {"overlaps"});
  check(up, {{"offset", ~std::uint64_t{0}}}, {"truncated"});
  check("token_embd.weight", {{"sizes", {64, 0}}}, {"0 rows"});
  check("blk.0.ffn_gate_inp.weight", {{"sizes", {64}}, {"type", 0}, {"offset", 0}}, {"no place"});
  const std::string whole = test::contents(test::gguf_path("Q8_0"));
  check_bad_gguf(whole.substr(0, whole.size() - 1), {"truncated", "download"});
}

TEST_CASE("a block whose scale is not finite is refused") {
  const auto [type, at] =
      GENERATE(std::pair{"Q8_0", 34}, std::pair{"Q5_1", 24 + 2}, std::pair{"Q6_K", 210 + 208});
  Gguf file = Gguf::fixture(type);
  file.data.replace(file.tensors.at("blk.0.ffn_up.weight").at("offset").get<int>() + at, 2, "\x01\x7C");
  check_bad_gguf(file.bytes(), {"blk.0.ffn_up.weight", type, "NaN"});
}

TEST_CASE("a GGUF file whose tokenizer cannot be read still takes ids, and refuses text with the reason") {
  const auto check = [](const char* name, const nlohmann::json& changes, const std::string& reason) {
    const Model model = load_from_memory(Gguf::fixture(name).with(changes).bytes());
    CHECK_NOTHROW(validate(model));
    CHECK(model.config.end_token >= 0);
    test::check_message(model.assumptions.at(model.assumptions.size() - 1), {reason});
    test::check_throws<ArgumentError>([&] { model.tokenizer.encode("a"); }, {reason});
  };
  check("byte_level", {{"tokenizer.ggml.pre", "gpt-4o"}}, "'gpt-4o'");
  check("byte_level", {{"tokenizer.ggml.pre", nullptr}}, "tokenizer.ggml.pre");
  check("byte_level", {{"tokenizer.ggml.model", "t5"}}, "'t5'");
  check("byte_level", {{"tokenizer.ggml.merges", {"a nothing"}}}, "'nothing'");
  check("sentencepiece", {{"tokenizer.ggml.scores", {0.5}}}, "1 entries for 600 tokens");
  const auto listing = [](const std::string& second) {
    return nlohmann::json{{"tokenizer.ggml.tokens", {"a", second, "b"}},
                          {"tokenizer.ggml.scores", {0, 1, 2}},
                          {"tokenizer.ggml.token_type", nullptr}};
  };
  check("sentencepiece", listing("a"), "'a' has two ids");
  check("sentencepiece", listing(std::string(257, 'a')), "256 bytes");
  check("sentencepiece", listing("\xE9"), "a token must be text in UTF-8");
  check("byte_level", {{"tokenizer.ggml.merges", {"a \xE9"}}}, "a merge must be text in UTF-8");
}

TEST_CASE("text that is not UTF-8 costs a GGUF file only what that text is for") {
  const Gguf file = Gguf::fixture("sentencepiece")
                        .with({{"general.author", "Ren\xE9"}, {"tokenizer.chat_template", "\xAB"}});
  const Model model = load_from_memory(file.bytes());
  CHECK(model.tokenizer.size() == load(test::gguf_path("sentencepiece")).tokenizer.size());
  CHECK(model.chat_template.empty());
  REQUIRE(model.assumptions.size() == 1);
  test::check_message(model.assumptions[0], {"tokenizer.chat_template", "UTF-8"});
}

TEST_CASE("a GGUF file that is cut or altered loads soundly, or is refused in one line") {
  std::mt19937 random(5);
  int loaded = 0;
  int refused = 0;
  for (const std::string& seed : test::fuzz::gguf_seeds()) {
    REQUIRE(test::fuzz::gguf(seed));
    const std::size_t header = seed.size() - detail::gguf::parse(seed).data.size();
    for (int round = 0; round < (header < 8192 ? 10 : 3); ++round) {
      std::string flipped = seed;
      const std::size_t at = random() % header;
      flipped[at] = static_cast<char>(flipped[at] ^ 1 << random() % 8);
      const std::string altered = test::fuzz::with_changed_text(
          seed, [&](const std::string& text) { return test::fuzz::with_other_value(text, random); });
      for (const std::string& input : {seed.substr(0, random() % seed.size()), flipped, altered})
        REQUIRE_NOTHROW(++(test::fuzz::gguf(input) ? loaded : refused));
    }
  }
  CHECK(loaded > 50);
  CHECK(refused > 50);
}

TEST_CASE("any metadata and tensors come back from a GGUF file") {
  std::mt19937_64 random(6);
  const auto any_value = [&](std::uint64_t kind) -> nlohmann::json {
    if (kind == 0) return random() % 2 == 0;
    if (kind == 1) return random();
    if (kind == 2) return -1 - static_cast<std::int64_t>(random() >> 1);
    if (kind == 3) return static_cast<double>(random()) / 7;
    return std::string(random() % 40, static_cast<char>(random() % 128)) + "é";
  };
  for (int round = 0; round < 50; ++round) {
    Gguf file(Gguf::header(0, 0));
    file.data.assign(1 + random() % 100, 'x');
    for (int count = round % 9; count > 0; --count) {
      const std::uint64_t kind = random() % 5;
      nlohmann::json& value = file.metadata[any_value(4).get<std::string>()] = any_value(kind);
      if (count % 2 == 0) value = nlohmann::json::array({value, any_value(kind), any_value(kind)});
      file.tensors[any_value(4).get<std::string>()] = {
          {"sizes", std::vector(count % 5, random())}, {"type", random() >> 32}, {"offset", random()}};
    }
    const Gguf read(file.bytes());
    CHECK(read.metadata.dump() == file.metadata.dump());
    CHECK(read.tensors == file.tensors);
    CHECK(read.data == file.data);
  }
}
