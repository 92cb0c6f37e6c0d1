#include <sys/stat.h>

#include <cstring>
#include <functional>

#include "microgpt_cuda/io/load.hpp"
#include "microgpt_cuda/io/save.hpp"
#include "support/checks.hpp"
#include "support/files.hpp"
#include "support/fixtures.hpp"

using namespace microgpt;
using Json = nlohmann::json;

namespace {

/// The bundled model's file, taken apart so that a test can damage it.
struct Parts {
  Json header;
  std::string data;

  Parts() {
    const std::string bytes = test::contents(test::fixture("names").model_path);
    std::uint64_t length = 0;
    std::memcpy(&length, bytes.data(), sizeof length);
    header = Json::parse(bytes.substr(sizeof length, length));
    data = bytes.substr(sizeof length + length);
  }

  void set_config(const std::string& key, const Json& value) {
    Json config = Json::parse(header["__metadata__"]["config"].get<std::string>());
    config[key] = value;
    header["__metadata__"]["config"] = config.dump();
  }

  std::string bytes(std::size_t padding = 0) const {
    return framed(header.dump() + std::string(padding, ' ')) + data;
  }

  static std::string framed(const std::string& text) {
    const std::uint64_t length = text.size();
    return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
  }
};

void check_refused(const std::string& bytes, const std::vector<std::string>& parts) {
  test::check_throws<ModelError>([&] { load_from_memory(bytes); }, parts);
}

void check_damage(const std::function<void(Parts&)>& damage, const std::vector<std::string>& parts) {
  Parts file;
  damage(file);
  check_refused(file.bytes(), parts);
}

}  // namespace

TEST_CASE("a model file loads at any alignment, and with metadata of others") {
  Parts file;
  file.header["__metadata__"]["format"] = "pt";
  const Model model = load_from_memory(file.bytes(GENERATE(0, 1, 2, 3)));
  CHECK(model.weights.own_head.matrix().values ==
        test::fixture("names").model.weights.own_head.matrix().values);
}

TEST_CASE("a saved model loads back the same") {
  const test::Scratch scratch;
  const Model model = test::fixture(GENERATE("squared", "odd")).model;
  save(model, scratch.path("model"));
  const Model loaded = load(scratch.path("model"));
  CHECK(detail::write_model_file(loaded) == test::contents(scratch.path("model")));
  CHECK(loaded.weights.layers.back().qkv.matrix().values == model.weights.layers.back().qkv.matrix().values);
  CHECK(loaded.tokenizer.tokens() == model.tokenizer.tokens());
  CHECK(loaded.config.norm_epsilon == model.config.norm_epsilon);
  CHECK(loaded.assumptions.empty());
  test::check_throws<Error>([&] { save(model, scratch.path("absent/model")); },
                            {"cannot write", "No such file"});
}

TEST_CASE("a safetensors file with microGPT's tensors and no metadata is a checkpoint") {
  Parts file;
  file.header.erase("__metadata__");
  const Model model = load_from_memory(file.bytes());
  CHECK(detail::write_model_file(model) == detail::write_model_file(test::fixture("names").model));
  CHECK(model.assumptions.size() == 5);
}

TEST_CASE("a tensor that safetensors holds under two spellings is refused") {
  check_damage(
      [](Parts& f) {
        f.header.erase("__metadata__");
        f.header["wte.weight"] = f.header["wte"];
        f.header["wte.weight"]["data_offsets"] = {f.data.size(), f.data.size() + sizeof(float) * 27 * 16};
        f.data.append(sizeof(float) * 27 * 16, '?');
      },
      {"'wte' is given twice"});
}

TEST_CASE("saving replaces nothing but a regular file") {
  const test::Scratch scratch;
  REQUIRE(mkfifo(scratch.path("pipe").c_str(), 0600) == 0);
  for (const std::string& path : {scratch.path("pipe"), scratch.path()})
    test::check_throws<Error>([&] { save(test::fixture("names").model, path); },
                              {path, "not a regular file"});
  CHECK(std::filesystem::is_fifo(scratch.path("pipe")));
}

TEST_CASE("a file that is missing, a folder or too large is named") {
  const test::Scratch scratch;
  test::check_throws<ModelError>([&] { load(scratch.path("no\nsuch")); }, {"no\\x0asuch", "No such file"});
  test::check_throws<ModelError>([&] { load(scratch.path()); }, {scratch.path(), "directory"});
  const std::string huge = scratch.write("huge", Parts().bytes());
  std::filesystem::resize_file(huge, detail::max_model_file_bytes + 1);
  test::check_throws<ModelError>([&] { load(huge); }, {huge, "limit of 1073741824 bytes"});
}

TEST_CASE("a file that is cut anywhere is called truncated") {
  const std::string bytes = Parts().bytes();
  for (std::size_t size = 1; size < bytes.size(); size += size < 12 ? 1 : 331) {
    CAPTURE(size);
    check_refused(bytes.substr(0, size), {"truncated"});
  }
  check_refused(bytes.substr(0, bytes.size() - 1), {"truncated"});
}

TEST_CASE("a damaged container is refused") {
  check_refused(Parts::framed("{\"a\":}"), {"not valid JSON"});
  check_refused(Parts::framed("{\"a\":1e999}"), {"too large"});
  check_refused(Parts::framed("{\"a\":" + std::string(100000, '[')), {"nested"});
  check_damage([](Parts& f) { f.data += "x"; }, {"gap"});
  check_damage([](Parts& f) { f.header["wpe"] = f.header["wte"]; }, {"overlap"});
  check_damage([](Parts& f) { f.header["wte"]["data_offsets"] = {8, 0}; }, {"'wte'", "ends before"});
  check_damage([](Parts& f) { f.header["wte"]["data_offsets"] = {0}; }, {"'wte'", "two offsets"});
  check_damage([](Parts& f) { f.header["wte"].erase("dtype"); }, {"'wte'", "'dtype'"});
  check_damage([](Parts& f) { f.header["wte"]["shape"] = {-27, -16}; }, {"'wte'", "whole number"});
  check_damage([](Parts& f) { f.header["wte"]["shape"] = {2147483647, 2147483647}; },
               {"'wte'", "1728 bytes"});
}

TEST_CASE("a tensor that is wrong, missing or extra is named") {
  check_damage([](Parts& f) { f.header["wte"]["shape"] = {16, 27}; }, {"'wte'", "[16, 27]", "[27, 16]"});
  check_damage([](Parts& f) { f.header["wte"]["shape"] = {432}; }, {"'wte'", "two dimensions"});
  check_damage([](Parts& f) { f.header["wte"]["dtype"] = "I32"; }, {"'wte'", "'I32'"});
  check_damage([](Parts& f) { f.data.replace(sizeof(float) * 18, 4, "\xff\xff\xff\x7f"); },
               {"'wte'", "NaN at [1, 2]"});
  check_damage([](Parts& f) { f.set_config("layers", 1000000); }, {"'layer1.attn_wq' is missing"});
  check_damage([](Parts& f) { f.set_config("tied_head", true); }, {"'lm_head' has no place"});
}

TEST_CASE("metadata that is wrong is named") {
  check_damage([](Parts& f) { f.header["__metadata__"]["microgpt_cuda"] = "2"; },
               {"version is '2'", "upgrade"});
  check_damage([](Parts& f) { f.header["__metadata__"].erase("tokens"); }, {"'tokens'"});
  check_damage([](Parts& f) { f.header["__metadata__"]["tokens"] = "[\"a\"]"; }, {"1 entries"});
  check_damage([](Parts& f) { f.header["__metadata__"]["config"] = "[]"; }, {"config must be a JSON object"});
  check_damage([](Parts& f) { f.set_config("width", 16.5); }, {"'width'", "whole number"});
  check_damage([](Parts& f) { f.set_config("width", 4294967312); }, {"'width'", "whole number"});
  check_damage([](Parts& f) { f.set_config("heads", 0); }, {"heads is 0"});
  check_damage([](Parts& f) { f.set_config("activation", "gelu"); }, {"'gelu'"});
  check_damage([](Parts& f) { f.set_config("final_norm", true); }, {"'final_norm'"});
}
