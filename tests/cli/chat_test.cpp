// The command's chat and --messages, and the example.
#include "microgpt_cuda/chat.hpp"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/run.hpp"
#include "microgpt_cuda/drivers/cpu.hpp"
#include "support/chat_folder.hpp"

using Json = nlohmann::json;
using test::ChatFolder;
using test::check_failed;
using test::run;

namespace {

/// What the library answers to two questions, a line each.
std::string answers(const ChatFolder& folder, int max_tokens) {
  microgpt::Engine engine{folder.load(), microgpt::cpu_driver};
  microgpt::Chat chat(engine, {"Be brief."});
  chat.options.max_tokens = max_tokens;
  const std::string first = chat.say("One?").text;
  return first + "\n" + chat.say("Two?").text + "\n";
}

const std::string one_question =
    R"([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "One?"}])";

}  // namespace

TEST_CASE("microgpt chat answers each line, and --messages gives the same answer") {
  const ChatFolder folder;
  const std::string expected = answers(folder, 4);
  const test::Outcome chat =
      run({"microgpt", "chat", folder.path(), "--system", "Be brief.", "--max-tokens", "4"},
          "\xEF\xBB\xBFOne?\r\n\nTwo?");
  CHECK(chat.status == 0);
  CHECK(chat.output == expected);
  CHECK(chat.errors.find("--max-tokens") != std::string::npos);
  const test::Outcome once =
      run({"microgpt", "generate", folder.path(), "--messages", "-", "--max-tokens", "4"}, one_question);
  CHECK(once.lines().at(0) == chat.lines().at(0));
  const test::Outcome ended =
      run({"microgpt", "generate", folder.path(), "--messages", "-", "--json", "--logit-bias", "2=99"},
          one_question);
  CHECK(Json::parse(ended.output)["finish"] == "end");
}

TEST_CASE("with --messages, the text of --json is the answer alone, as in a chat") {
  const ChatFolder folder;
  const test::Outcome chat = run(
      {"microgpt", "chat", folder.path(), "--system", "Be brief.", "--max-tokens", "4", "--json"}, "One?");
  const Json expected = Json::parse(chat.output);
  CHECK(expected["text"] == expected["reply"]);
  for (const char* samples : {"1", "2"}) {
    const test::Outcome outcome = run({"microgpt", "generate", folder.path(), "--messages", "-",
                                       "--max-tokens", "4", "--json", "-n", samples},
                                      one_question);
    CHECK(Json::parse(outcome.lines().at(0)) == expected);
  }
}

TEST_CASE("the example of a chat answers each line") {
  const ChatFolder folder;
  folder.set("config.json", {{"max_position_embeddings", 72}});  // which cuts the answers short
  const test::Outcome outcome = run({"microgpt_chat", folder.path()}, "One?\nTwo?\n");
  CHECK(outcome.status == 0);
  CHECK(outcome.output == answers(folder, 200));
}

TEST_CASE("tokenize takes messages, arguments and another template, and needs no weights") {
  const ChatFolder folder;
  std::filesystem::remove(folder.path("model.safetensors"));
  const Json each =
      Json::parse(test::contents(test::fixtures_folder + "chat/cases.json"))["conversations"][5];
  const std::string file = folder.write("messages.json", each["messages"]);
  std::vector<std::string> words{"microgpt", "tokenize",        folder.path(),    "--messages",
                                 file,       "--template-args", each["arguments"]};
  CHECK(Json::parse(run(words).output) == each["ids"]);
  words.insert(words.end(), {"--chat-template", folder.write("other.jinja", "{{ eos_token }}<|user|>\r\n")});
  CHECK(run(words).output == "[2, 800]\n");
}

TEST_CASE("a plain prompt to a chat model gets a hint, unless it has the markers") {
  const ChatFolder folder;
  const auto hints = [](const std::string& model, const char* prompt) {
    return run({"microgpt", "generate", model, "--max-tokens", "1", "--prompt", prompt})
               .errors.find("microgpt chat") != std::string::npos;
  };
  CHECK(hints(folder.path(), "the"));
  CHECK_FALSE(hints(folder.path(), "<|user|>the"));
  CHECK_FALSE(hints(test::folder_path("llama"), "the"));
}

TEST_CASE("a chat that cannot be had fails in one line") {
  const ChatFolder folder;
  check_failed(run({"microgpt", "chat", test::folder_path("llama")}), 2,
               {"no chat template", "--chat-template"});
  check_failed(run({"microgpt", "chat", folder.path(), "--template-args", "{"}), 2, {"arguments", "JSON"});
  check_failed(
      run({"microgpt", "chat", folder.path(), "--chat-template", folder.write("bad", "\n{% import 'a' %}")}),
      1, {"line 2", "'import'"});
  check_failed(run({"microgpt", "generate", folder.path(), "--messages", "-"}, "[1]"), 1,
               {"standard input", "message 1"});
  check_failed(run({"microgpt", "generate", folder.path(), "--messages", "-", "--prompt", "a"}), 2,
               {"--prompt"});
  check_failed(run({"microgpt", "generate", folder.path(), "--messages", "-", "--heal"}, one_question), 2,
               {"token healing", "an answer"});
}
