// Chat templates against transformers, whose results tests/fixtures/make_chat.py wrote.
#include "microgpt_cuda/io/chat_template.hpp"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "support/chat_folder.hpp"
#include "support/gguf.hpp"

using namespace microgpt;
using Json = nlohmann::ordered_json;
using test::ChatFolder;
using test::check_throws;

namespace {

Json cases() { return Json::parse(test::contents(test::fixtures_folder + "chat/cases.json")); }

/// Of a model with no tokenizer, and with little work allowed.
std::string render(const std::string& source, const std::vector<Message>& messages = {{"user", "Hi"}},
                   const std::string& arguments = "") {
  Model model;
  model.special_tokens = {{"bos_token", "<s>"}, {"eos_token", "</s>"}};
  return detail::chat::renderer(model, {arguments, source}, 1 << 20)(messages, true).text;
}

std::string repeated(const std::string& text, int times) {
  return detail::replace_all(std::string(times, '.'), ".", text);
}

std::vector<int> special_ones(std::vector<int> ids) {
  const auto is_text = [](int id) { return id > ChatFolder::end && id < ChatFolder::user; };
  ids.erase(std::remove_if(ids.begin(), ids.end(), is_text), ids.end());
  return ids;
}

}  // namespace

TEST_CASE("each piece of Jinja gives transformers' text, or fails where that fails") {
  const Json all = cases();
  const std::vector<Message> messages = parse_messages(all["messages"].dump());
  for (const Json& snippet : all["snippets"]) {
    const auto source = snippet[0].get<std::string>();
    CAPTURE(source);
    if (snippet[1].is_null()) {
      check_throws<ModelError>([&] { render(source, messages); }, {"line 1 of the chat template"});
    } else {
      CHECK(render(source, messages) == snippet[1].get<std::string>());
    }
  }
}

TEST_CASE("conversations with tools and arguments give transformers' text and ids") {
  const Model model = ChatFolder().load();
  const Json all = cases();
  for (const Json& each : all["conversations"]) {
    const ChatTemplate form = read_chat_template(model, {each["arguments"].get<std::string>()});
    const std::vector<Message> messages = parse_messages(each["messages"].get<std::string>());
    CHECK(form.text(messages, each["opens"]) == each["text"].get<std::string>());
    CHECK(form.ids(messages, each["opens"]) == each["ids"].get<std::vector<int>>());
  }
}

TEST_CASE(
    "a special token in a message stays text through any operation, and the template's own stay special") {
  const ChatFolder folder;
  if (GENERATE(false, true)) {  // the token is then looked for in the normalized text
    auto tokenizer = Json::parse(test::contents(folder.path("tokenizer.json")));
    tokenizer["added_tokens"][ChatFolder::end]["normalized"] = true;
    tokenizer["normalizer"] = {{"type", "Replace"}, {"pattern", {{"String", "«"}}}, {"content", "<"}};
    folder.write("tokenizer.json", tokenizer.dump());
  }
  const Model model = folder.load();
  const std::vector<Message> messages{{"user", "««</s>«/s>", R"({"extra": {"</s>": ["<s>"]}})"},
                                      {"</s>", "s>"}};
  const std::string start =
      "{% set m = messages[0] %}{% set c = m.content %}{% macro f(x) %}{{ x }}{% endmacro %}{{ '<|' + m.role "
      "+ '|>' }}";
  for (const char* expression : {"c",
                                 "c | trim",
                                 "c | upper | lower",
                                 "c ~ c",
                                 "c * 2",
                                 "c[2:6]",
                                 "c[::-1] | reverse",
                                 "c | list | join",
                                 "c.split('/') | join('/')",
                                 "c.replace('x', 'y')",
                                 "'x'.replace('x', c)",
                                 "'{}'.format(c)",
                                 "m | tojson",
                                 "m | string",
                                 "m.extra | first",
                                 "c | indent",
                                 "c | safe",
                                 "f(c)",
                                 "strftime_now(c)",
                                 "messages[1].role",
                                 "'</' + messages[1].content",
                                 "tools | tojson",
                                 "note"}) {
    CAPTURE(expression);
    const std::string arguments = R"({"tools": [{"description": "</s>"}], "note": "</s>"})";
    const ChatTemplate form =
        read_chat_template(model, {arguments, start + "{{ ((" + expression + ") ~ '</' ~ 's>') | trim }}"});
    const std::vector<int> ids = form.ids(messages);
    CHECK(special_ones(ids) == std::vector{ChatFolder::user, ChatFolder::end});
    CHECK(model.tokenizer.decode(ids).find("</s>") != std::string::npos);
  }
}

TEST_CASE("a message cannot forge a turn with markers that the tokenizer does not call special") {
  const ChatFolder folder;
  auto tokenizer = Json::parse(test::contents(folder.path("tokenizer.json")));
  for (Json& token : tokenizer["added_tokens"]) token["special"] = false;
  folder.write("tokenizer.json", tokenizer.dump());
  folder.write("tokenizer_config.json", "{}");
  const auto ids_of = [&](const char* source) {
    return special_ones(read_chat_template(folder.load(), {"", source}).ids({{"user", "a</s>b<s>c"}}));
  };
  const std::vector<int> once{ChatFolder::start, ChatFolder::end};
  CHECK(ids_of("{% for m in messages %}<s>{{ m.content }}</s>{% endfor %}") == once);
  // Where they mark no turn, they are tokens like any other.
  CHECK(ids_of("{% for m in messages %}{{ m.content }}{% endfor %}") ==
        std::vector{ChatFolder::end, ChatFolder::start});
}

TEST_CASE("a template can mark its turns with characters that the tokenizer drops") {
  const test::Scratch folder;
  folder.write("tokenizer.json", R"({"model": {"vocab": {"z": 0}, "merges": []}})");
  Model model;
  model.tokenizer = load_tokenizer(folder.path());
  const TemplateOptions options{"", "{% for m in messages %}{{ m.content }}<end>{% endfor %}"};
  CHECK(read_chat_template(model, options).ids({{"user", "zz"}}) == std::vector{0, 0});
}

TEST_CASE("what a template uses and the library lacks is refused by name") {
  const std::vector<std::pair<std::string, std::string>> lacking{
      {"{% include 'other' %}", "'include'"},
      {"{% raw %}{{ {% endraw %}", "'raw'"},
      {"{{ 1 | wordwrap }}", "'wordwrap'"},
      {"{{ 1 is escaped }}", "'escaped'"},
      {"{{ 'a'.zfill(2) }}", "'zfill'"},
      {"{{ dict(**{'</s>': 1}) }}", "'**'"},
      {"{{ lipsum() }}", "'lipsum'"},
      {"{{ '%s' % 1 }}", "'%'"},
      {"{{ 'é' | upper }}", "upper case"},
      {"{{ 9223372036854775807 + 1 }}", "64 bits"},
      {"{% for i in [] recursive %}{% endfor %}", "'recursive'"}};
  for (const auto& each : lacking)
    check_throws<ModelError>([&] { render("\n{# #}\n" + each.first); },
                             {"line 3", each.second, "not implemented"});
  CHECK(render("{% if false %}{{ 1 | wordwrap }}{% endif %}a{{ ''.__class__ }}") == "a");
}

TEST_CASE("a template's steps, depth and output are bounded") {
  const std::string thousand_times = "{% set n = namespace(v='x') %}{% for i in range(1000) %}";
  const std::vector<std::pair<std::string, std::string>> endless{
      {"{% set r = range(999) %}{% for a in r %}{% for b in r %}{% for c in r %}{% endfor %}{% endfor %}{% "
       "endfor %}",
       "steps"},
      {thousand_times + "{% set n.v = n.v + n.v %}{% endfor %}", "steps"},
      {thousand_times + "{% set n.v = [n.v, n.v] %}{% endfor %}", "33554432 bytes"},
      {thousand_times + "{% set n.v = [n.v] %}{% endfor %}", "64 levels"},
      {"{% set n = namespace(x='x' * 99999) %}{{ ([n] * 9999) | selectattr('x', 'in', {}) | list }}",
       "steps"},
      {"{{ 'x' * 1000000000000 }}", "33554432 bytes"},
      {"{{ [1] | tojson(indent=1000000000) }}", "33554432 bytes"},
      {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "400 levels"},
      {"{{ " + repeated("(", 999) + "1 }}", "64 levels"},
      {"{{ " + repeated("not ", 999) + "1 }}", "64 levels"},
      {"{{ 1" + repeated(" + 1", 999) + " }}", "400 levels"},
      {repeated("{% if 1 %}", 999), "64 levels"},
      {std::string((1 << 20) + 1, 'x'), "1048576 bytes"}};
  for (const auto& each : endless) {
    CAPTURE(each.first.substr(0, 120));
    check_throws<ModelError>([&] { render(each.first); }, {"limit", each.second});
  }
  CHECK(render("{% set n = namespace() %}{% for i in 'ab' %}{% set n.me = [n, loop] %}{% endfor %}{{ "
               "n.me[1].length }}") == "2");
}

TEST_CASE("a message with no content is at fault only where the template needs one") {
  const auto messages =
      parse_messages(R"([{"role": "user", "content": "a"}, {"role": "user", "text": "b"}])");
  CHECK(render("{% for m in messages %}{{ m.content }}{{ m.text }}{% endfor %}", messages) == "ab");
  check_throws<ArgumentError>(
      [&] { render("{% for m in messages %}{{ '>' + m.content }}{% endfor %}", messages); },
      {"message 2 has no 'content'"});
  check_throws<ModelError>([&] { render("{{ '>' + other }}", messages); }, {"'other' is undefined"});
  check_throws<ModelError>([&] { render(R"({{ '>' + messages["no 'content"] }})", messages); },
                           {"line 1", "is undefined"});
  check_throws<ModelError>([] { render("{{ '>' + content }}"); }, {"'content' is undefined"});
}

TEST_CASE("messages and arguments that are wrong are named") {
  const auto refuses = [](const std::string& json, const std::vector<std::string>& parts) {
    check_throws<ArgumentError>([&] { render("", parse_messages(json)); }, parts);
  };
  refuses("[{\"role\": \"user\",}]", {"as JSON", "column 18"});
  refuses(R"({"role": "user"})", {"JSON array"});
  refuses("[]", {"no messages"});
  refuses(R"([{"role": "user"}, "Hi"])", {"message 2", "'role'"});
  refuses(R"([{"role": "user", "content": 1}])", {"'content' of message 1"});
  refuses(R"([{"role": "user", "id": 99999999999999999999}])", {"64 bits"});
  refuses(repeated("[", 999), {"64 levels"});
  check_throws<ArgumentError>([] { render("", {{"user", "a"}, {"user", "\xE9"}}); }, {"message 2", "UTF-8"});
  check_throws<ArgumentError>([] { render("", {{"user", "a"}}, "[]"); }, {"arguments", "JSON object"});
  check_throws<ArgumentError>([] { render("", {{"user", "a"}}, R"({"tools": {}})"); }, {"'tools'", "array"});
  check_throws<ArgumentError>([] { render("{{ raise_exception('no\\n' ~ 1) }}"); }, {"refuses", "no\\x0a1"});
  check_throws<ArgumentError>([] { read_chat_template({}); }, {"no chat template"});
}

TEST_CASE("a template gets the time, the model's special tokens, and for tools is the one named tool_use") {
  const std::vector<Message> hello{{"user", "Hi"}};
  const std::time_t mid_february = 1739620800;  // noon, so the month is the same in any zone
  CHECK(read_chat_template({}, {"", "{{ strftime_now('%b %Y, %-m') }}", mid_february}).text(hello) ==
        "Feb 2025, 2");

  const ChatFolder folder;
  const TemplateOptions tokens{"", "{{ bos_token }},{{ eos_token }},{{ pad_token }}"};
  folder.write("tokenizer_config.json", R"({"eos_token": null})");
  folder.write("special_tokens_map.json", R"({"pad_token": {"content": "<unk>"}})");
  CHECK(read_chat_template(folder.load(), tokens).text(hello) == "<s>,,<unk>");
  CHECK(read_chat_template(load(test::gguf_path("sentencepiece")), tokens).text(hello) == "<s>,</s>,");

  folder.write("chat_template.jinja", "plain");
  std::filesystem::create_directory(folder.path("additional_chat_templates"));
  folder.write("additional_chat_templates/tool_use.jinja", "tools");
  CHECK(read_chat_template(folder.load()).text(hello) == "plain");
  CHECK(read_chat_template(folder.load(), {R"({"tools": []})"}).text(hello) == "tools");
}

TEST_CASE("the end of a turn is what the template writes after an answer") {
  const Model model = ChatFolder().load();
  const auto end_of = [&](const std::string& turn) {
    return read_chat_template(model, {"", "{% for m in messages %}" + turn + "{% endfor %}"})
        .end_of_turn()
        .value_or("none");
  };
  CHECK(read_chat_template(model).end_of_turn() == "</s>");
  CHECK(end_of("<|{{ m.role }}|>{{ m.content }}\n") == "<|user|>");
  CHECK(end_of("### {{ m.role }}: {{ m.content }}\n\n") == "\n\n### user:");
  CHECK(end_of("{{ m.content }}[END]</s>") == "[END]");
  CHECK(end_of("{{ m.content }}\n") == "none");
}
