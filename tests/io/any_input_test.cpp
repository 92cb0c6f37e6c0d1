// Properties that hold for any input, tried on seeded random ones. scripts/fuzz searches much further.
#include <cstring>
#include <random>

#include "fuzz/alter.hpp"
#include "fuzz/seeds.hpp"
#include "support/checks.hpp"

using namespace microgpt;

namespace {

/// Characters of every length and class, and those that the split rules treat apart.
std::string random_text(std::mt19937& random, std::size_t characters) {
  const std::u32string common = U"   \n\n\r\taaeth'sl019.\"\\é²\u00A0\u0301";
  std::string text;
  for (std::size_t i = 0; i < characters; ++i) {
    const char32_t any = random() % (0x110000 >> random() % 14);
    const bool is_usable = (any < 0xD800 || any > 0xDFFF) && any != U'▁';
    detail::append_utf8(text, is_usable && random() % 3 == 0 ? any : common[random() % common.size()]);
  }
  return text;
}

}  // namespace

TEST_CASE("any matrices and metadata come back from safetensors bit for bit") {
  std::mt19937 random(1);
  for (int round = 0; round < 30; ++round) {
    std::map<std::string, std::string> metadata;
    detail::NamedMatrices matrices;
    for (int count = round % 6; count > 0; --count) {
      const std::string name = random_text(random, random() % 12);
      metadata[name] = random_text(random, 20);
      const int rows = random() % 5;
      for (float& value : (matrices[name] = Matrix(rows, random() % 7)).values)
        value = detail::bit_cast<float>(static_cast<std::uint32_t>(random()));
    }
    const std::string bytes = detail::write_safetensors(metadata, matrices);
    const detail::Safetensors file = detail::parse_safetensors(bytes);
    CHECK(file.metadata == metadata);
    REQUIRE(file.tensors.size() == matrices.size());
    for (const auto& [name, matrix] : matrices) {
      const Matrix read = detail::to_matrix(name, file.tensors.at(name));
      REQUIRE((read.rows == matrix.rows && read.columns == matrix.columns));
      const auto same_bits = [](float a, float b) {
        return detail::bit_cast<std::uint32_t>(a) == detail::bit_cast<std::uint32_t>(b);
      };
      CHECK(std::equal(read.values.begin(), read.values.end(), matrix.values.begin(), same_bits));
    }
  }
}

TEST_CASE("any text comes back from a BPE that has every byte") {
  const char* kind = GENERATE("byte_level", "sentencepiece", "two_files");
  const Tokenizer tokenizer = load_tokenizer(test::fuzz::fixtures / "tokenizers" / kind);
  std::mt19937 random(2);
  for (int round = 0; round < 100; ++round) {
    const std::string text = random_text(random, round);
    CHECK(tokenizer.decode(tokenizer.encode(text)) == text);
  }
}

TEST_CASE("any text comes back from a list of its characters") {
  std::mt19937 random(3);
  for (int round = 0; round < 50; ++round) {
    const std::string text = random_text(random, round);
    const std::vector<std::string> characters = detail::split_characters(text);
    const std::set<std::string> different(characters.begin(), characters.end());
    const Tokenizer tokenizer(std::vector(different.begin(), different.end()));
    const std::vector<int> ids = tokenizer.encode(text);
    CHECK(ids.size() == characters.size());
    CHECK(tokenizer.decode(ids) == text);
  }
}

TEST_CASE("the checkpoints' fuzz target leaves GGUF files to their own") {
  CHECK_FALSE(test::fuzz::checkpoint("GGUF and anything"));
}

TEST_CASE("a file of any format that is cut or altered loads soundly, or is refused in one line") {
  // Target 4 is GGUF, whose longer seeds bad_gguf_test.cpp alters.
  const test::fuzz::Target& target = test::fuzz::targets[GENERATE(0, 1, 2, 3, 5)];
  CAPTURE(target.name);
  std::mt19937 random(4);
  int loaded = 0;
  int refused = 0;
  const auto run = [&](const std::string& input) {
    INFO(detail::printable(input));
    REQUIRE_NOTHROW(++(target.run(input) ? loaded : refused));
  };
  const test::fuzz::Seeds seeds = target.seeds();
  for (const std::string& seed : seeds) {
    INFO(detail::printable(seed));
    REQUIRE(target.run(seed));
  }
  for (int round = 0; round < 200; ++round) {
    std::string seed = seeds[round % seeds.size()];
    if (seed.size() > 4096) continue;  // slow without the optimiser
    run(seed.substr(0, random() % seed.size()));
    run(test::fuzz::with_changed_text(
        seed, [&](const std::string& text) { return test::fuzz::with_other_value(text, random); }));
    const std::size_t at = random() % seed.size();
    seed[at] = static_cast<char>(seed[at] ^ 1 << random() % 8);
    run(seed);
  }
  CHECK(loaded > 0);
  CHECK(refused > 0);
}
