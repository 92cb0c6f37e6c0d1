// Models by their names on the hub.
#include "support/hub_cache.hpp"

#include "microgpt_cuda/io/load.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"

using namespace microgpt;

TEST_CASE("a hub's name loads the snapshot that main names, and its tokenizer") {
  const test::HubCache cache;
  const int llama = load(test::folder_path("llama")).config.vocabulary;
  cache.add("models--owner--Tiny-0.5B", test::folder_path("gpt2"), "ffff");
  CHECK(load("owner/Tiny-0.5B").config.vocabulary == 267);
  cache.add("models--owner--Tiny-0.5B", test::folder_path("llama"), "1111");
  CHECK(load("owner/Tiny-0.5B").config.vocabulary == llama);
  cache.write("models--owner--Tiny-0.5B/refs/main", "ffff\r\n");
  CHECK(load_tokenizer("owner/Tiny-0.5B").size() == 267);

  cache.add("models--ownerless", test::folder_path("llama"));
  CHECK(load("ownerless").config.vocabulary == llama);
}

TEST_CASE("a user's own folder comes before a cached model of its name") {
  const test::HubCache cache;
  cache.add("models--llama", test::folder_path("gpt2"));
  const std::filesystem::path before = std::filesystem::current_path();
  std::filesystem::current_path(test::folder_path(""));
  const std::filesystem::path found = detail::locate("llama");
  std::filesystem::current_path(before);
  CHECK(found == "llama");
  CHECK(detail::locate("llama") != "llama");
}

TEST_CASE("a GGUF file is found by its own name, or by that of a repository that has no other") {
  const test::HubCache cache;
  const test::Scratch files;
  files.write("a-Q8_0.gguf", "");
  const std::filesystem::path snapshot = cache.add("models--owner--a-GGUF", files.path());
  CHECK(detail::locate("owner/a-GGUF") == snapshot / "a-Q8_0.gguf");
  std::filesystem::copy(snapshot / "a-Q8_0.gguf", snapshot / "a-Q4_0.gguf");
  CHECK(detail::locate("owner/a-GGUF") == snapshot);
  CHECK(detail::locate("owner/a-GGUF/a-Q4_0.gguf") == snapshot / "a-Q4_0.gguf");
  test::check_throws<ModelError>([] { load("owner/a-GGUF/a-F16.gguf"); },
                                 {"hf download owner/a-GGUF a-F16.gguf"});
}

TEST_CASE("the cache is where huggingface_hub's variables put it") {
  const test::Variable home("HOME", "/home/a");
  const test::Variable xdg("XDG_CACHE_HOME", std::nullopt);
  const test::Variable hf_home("HF_HOME", "");
  const test::Variable old("HUGGINGFACE_HUB_CACHE", std::nullopt);
  const test::Variable hub("HF_HUB_CACHE", std::nullopt);
  CHECK(detail::hub_cache_folder() == "/home/a/.cache/huggingface/hub");
  xdg.set("/xdg");
  CHECK(detail::hub_cache_folder() == "/xdg/huggingface/hub");
  hf_home.set("~/hf");
  CHECK(detail::hub_cache_folder() == "/home/a/hf/hub");
  old.set("/old");
  CHECK(detail::hub_cache_folder() == "/old");
  hub.set("/new");
  CHECK(detail::hub_cache_folder() == "/new");
}

TEST_CASE("a path that is not there gets the command that downloads it, if it could be a hub's name") {
  const test::HubCache cache;
  for (const std::string name : {"gpt2", "openai-community/gpt2", "meta-llama/Llama-3.2-1B"}) {
    test::check_throws<ModelError>(
        [&] { load(name); },
        {"No such file", "hf download " + name + " '*.json' '*.jinja' merges.txt 'model*.safetensors'"});
  }
  for (const char* name : {"", "names.jsn", "weights.f32", "my_gguf", "./absent", "../absent", "/absent",
                           "a/b/c", "a/", "out/names.json", "my models/gpt2", "a/$(b)c", "-a/b"})
    CHECK_THROWS_WITH(load(name),
                      detail::message("cannot open '", name, "': No such file or directory; check the path"));
}

TEST_CASE("a cached model gets that command too if it lacks a file, but not for another fault") {
  const test::HubCache cache;
  const std::filesystem::path snapshot = cache.add("models--owner--tiny", test::folder_path("llama_sharded"));
  const std::string index = test::contents(snapshot / "model.safetensors.index.json");
  const std::string shard =
      index.substr(index.find("model-0"), std::string("model-00001-of-00002.safetensors").size());
  std::ofstream(snapshot / "config.json") << R"({"model_type": "other"})";
  CHECK_THROWS_WITH(load("owner/tiny"), Catch::Matchers::EndsWith(detail::family_names()));
  REQUIRE(std::filesystem::remove(
      snapshot / GENERATE_COPY(as<std::string>{}, "config.json", "model.safetensors.index.json", shard)));
  test::check_throws<ModelError>([] { load("owner/tiny"); }, {"hf download owner/tiny '*.json'"});
}

TEST_CASE("a repository of GGUF files is told to name one, and gets no command that cannot help") {
  const test::HubCache cache;
  const auto check = [](const std::string& name) {
    test::check_throws<ModelError>([&] { load(name); }, {name + "/FILE.gguf"});
    CHECK_THROWS_WITH(load(name), Catch::Matchers::EndsWith("/FILE.gguf"));
  };
  check("owner/Tiny-0.6B-GGUF");
  const test::Scratch files;
  files.write("config.json", test::contents(test::folder_path("llama/config.json")));
  cache.add("models--owner--Tiny-0.6B-GGUF", files.path());
  check("owner/Tiny-0.6B-GGUF");

  const std::filesystem::path snapshot = cache.add("models--owner--tiny", files.path());
  test::check_throws<ModelError>([] { load("owner/tiny"); },
                                 {"owner/tiny/FILE.gguf", "hf download owner/tiny '"});
  for (const char* name : {"a.gguf", "b.gguf"})
    std::filesystem::copy(files.path("config.json"), snapshot / name);
  check("owner/tiny");
}
