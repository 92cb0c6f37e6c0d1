// libFuzzer's entry points. scripts/fuzz runs this as: fuzz --TARGET CORPUS_FOLDER [libFuzzer's options]
// With a file in place of the folder, it runs that one input.
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <random>
#include <string>

#include "fuzz/alter.hpp"
#include "fuzz/seeds.hpp"

namespace {

const test::fuzz::Target* chosen = nullptr;

void write_seeds(const std::filesystem::path& corpus) {
  int number = 0;
  for (const std::string& seed : chosen->seeds())
    std::ofstream(corpus / ("seed-" + std::to_string(++number)), std::ios::binary) << seed;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t max_size);

extern "C" int LLVMFuzzerInitialize(const int* count, char*** words) {
  for (const test::fuzz::Target& target : test::fuzz::targets) {
    if (*count > 2 && (*words)[1] == std::string("--") + target.name) chosen = &target;
  }
  if (chosen == nullptr) {
    std::cerr << "give a target, such as --tokenizer, and then a folder or a file\n";
    std::exit(2);
  }
  if (std::filesystem::is_directory((*words)[2])) write_seeds((*words)[2]);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  chosen->run({reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t max_size,
                                               unsigned seed) {
  std::mt19937 random(seed);
  if (random() % 4 == 0) return LLVMFuzzerMutate(data, size, max_size);
  const auto change = [&](std::string text) {
    if (random() % 3 != 0) return test::fuzz::with_other_value(text, random);
    const std::size_t used = text.size();
    text.resize(used + 64);
    text.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(text.data()), used, text.size()));
    return text;
  };
  auto* bytes = reinterpret_cast<char*>(data);
  return test::fuzz::with_changed_text({bytes, size}, change).copy(bytes, max_size);
}
// NOLINTEND(readability-identifier-naming)
