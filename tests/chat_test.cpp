#include "microgpt_cuda/chat.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>
#include <vector>

#include "microgpt_cuda/drivers/cpu.hpp"
#include "support/chat_folder.hpp"

using namespace microgpt;
using test::ChatFolder;

namespace {

Engine chat_engine() { return {ChatFolder().load(), cpu_driver}; }

/// Makes the next answer `text`, followed by the template's end of turn.
void dictate(Chat& chat, const Engine& engine, const std::string& text) {
  std::vector<int> ids = engine.model().tokenizer.encode(text);
  ids.push_back(ChatFolder::end);
  chat.options.mask = [ids](std::uint64_t /*sample*/, const std::vector<int>& drawn, TokenMask& allowed) {
    allowed.allow(ids.at(drawn.size()));
  };
}

}  // namespace

TEST_CASE("each answer of a chat is that of a cold run, and streams in pieces that add up to it") {
  Engine engine = chat_engine();
  const ChatTemplate form = read_chat_template(engine.model());
  Chat chat(engine, {"Be brief."});
  chat.options.max_tokens = 5;
  std::vector<Message> expected{{"system", "Be brief."}};
  int cached = 0;
  for (const char* question : {"One?", "Two?", "Three?"}) {
    expected.push_back({"user", question});
    const std::vector<int> prompt = form.ids(expected);
    std::string streamed;
    const Sample answer = chat.say(question, [&](const Token& token) {
      streamed += token.text;
      return true;
    });
    CHECK(answer.tokens == engine.generate(prompt, chat.options).at(0).tokens);
    CHECK(answer.text == engine.model().tokenizer.decode(answer.tokens));
    CHECK(streamed == answer.text);
    CHECK(answer.reused >= cached);
    cached = static_cast<int>(prompt.size());
    expected.push_back({"assistant", answer.text});
  }
  CHECK(form.text(chat.messages()) == form.text(expected));
}

TEST_CASE(
    "a chat stops at the template's end of turn, and keeps its cache up to what the template rewrites") {
  Engine engine = chat_engine();
  REQUIRE_FALSE(engine.model().config.is_end(ChatFolder::end));
  Chat chat(engine);
  dictate(chat, engine, "<think>hm</think>Yes.");
  const Sample first = chat.say("Is it?");
  CHECK(first.text == "<think>hm</think>Yes.");
  CHECK(first.finish == Finish::end);
  CHECK(first.tokens == engine.model().tokenizer.encode(first.text));
  const std::size_t first_prompt = chat.tokens().size() - first.drawn();
  CHECK(chat.say("Sure?").reused == static_cast<int>(first_prompt));
  const std::string text = engine.model().tokenizer.decode(chat.tokens());
  CHECK(text.find("<think>") > text.find("Sure?"));
}

TEST_CASE("a full context drops the oldest turns down to half of it, and keeps the system prompt") {
  Engine engine = chat_engine();
  const ChatTemplate form = read_chat_template(engine.model());
  Chat chat(engine, {"S", {}, 160});
  dictate(chat, engine, "the");
  std::size_t turns = 0;
  for (; chat.forgotten() == 0; ++turns) {
    std::vector<Message> all = chat.messages();
    all.push_back({"user", std::to_string(turns)});
    const Sample answer = chat.say(all.back().content);
    CHECK((chat.forgotten() > 0) == (form.ids(all).size() > 120));
    if (chat.forgotten() > 0) CHECK(chat.tokens().size() - answer.drawn() <= 80);
  }
  const std::vector<Message> kept = chat.messages();
  REQUIRE(kept.size() == 1 + 2 * turns - chat.forgotten());
  CHECK(kept.size() > 3);
  CHECK(kept[0].content == "S");
  CHECK(kept[1].content == std::to_string(chat.forgotten() / 2));

  test::check_throws<ArgumentError>([&] { chat.say(std::string(200, '7')); }, {"no room", "160"});
  CHECK(form.text(chat.messages()) == form.text(kept));
  chat.options.mask = {};
  chat.options.logit_bias = {{ChatFolder::end, -HUGE_VALF}};
  CHECK(chat.say(std::string(120, '7')).finish == Finish::context);
  CHECK(chat.messages().size() == 3);
}

TEST_CASE("a chat goes on after an answer that is cancelled or fails, and after its engine") {
  Chat chat = [] {
    Engine engine = chat_engine();
    return Chat(engine);
  }();
  chat.options.max_tokens = 3;
  const Sample cut = chat.say("One?", [](const Token& /*token*/) { return false; });
  CHECK(cut.finish == Finish::cancelled);
  CHECK(cut.tokens.size() == 1);
  CHECK_THROWS_AS(chat.say("Two?", [](const Token& /*token*/) -> bool { throw std::range_error("no"); }),
                  std::range_error);
  test::check_throws<ArgumentError>([&] { chat.answer({{"system", "Late."}}); }, {"must come first"});
  REQUIRE(chat.messages().size() == 2);
  CHECK(chat.messages()[1].content == cut.text);
  CHECK(chat.answer({{"tool", "42"}}).tokens.size() == 3);
  CHECK(chat.messages().size() == 4);
}
