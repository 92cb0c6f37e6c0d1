#include "microgpt_cuda/answer.hpp"

#include <string>
#include <vector>

#include "support/chat_folder.hpp"

using namespace microgpt;

namespace {

/// Such as "[thinking]hm[text]Yes". Pieces of one kind are joined, and calls are not.
std::string read_in_pieces(AnswerReader reader, const std::string& answer, std::size_t size) {
  constexpr const char* labels[] = {"[text]", "[thinking]", "[call]"};
  std::string all;
  std::string label;
  for (std::size_t at = 0; at <= answer.size(); at += size) {
    const std::string piece = answer.substr(at, size);
    for (const auto& [kind, text, is_closed] : reader.add({0, 0, piece, at + size > answer.size(), piece})) {
      const std::string before = std::exchange(label, labels[static_cast<int>(kind)]);
      all += (label != before || kind == AnswerPart::Kind::tool_call ? label : "") + text +
             (is_closed ? ";" : "");
    }
  }
  return all;
}

void check_parts(const std::string& opening, bool has_tools, const std::string& answer,
                 const std::string& parts) {
  for (std::size_t size = 1; size <= answer.size() + 1; ++size)
    CHECK(read_in_pieces({Tokenizer(), opening, has_tools}, answer, size) == parts);
}

}  // namespace

TEST_CASE("an answer's thinking is found wherever its tokens cut it") {
  check_parts("", false, "\n<think>\na <b\n\n</think>\n\nYes <think>. ", "[thinking]a <b[text]Yes <think>. ");
  check_parts("assistant\n<think>\n", false, "Hm.</think>No", "[thinking]Hm.[text]No");
  check_parts("<think>\n\n</think>\n\n", false, " <thin air", "[text] <thin air");
  check_parts("", false, "<thi", "[text]<thi");
  check_parts("", false, "<think>Cut </thi", "[thinking]Cut </thi");
  check_parts("", false, "", "");
}

TEST_CASE("an answer's calls are found wherever its tokens cut them, and only where there are tools") {
  const std::string call = R"({"a": "\\", "b": "\" </tool_call>"})";
  const std::string answer =
      "So <<tool_call>\n" + call + "\n</tool_call>\n<tool_call>2</tool_call> Done <tool";
  check_parts("", true, answer, "[text]So <[call]" + call + ";[call]2;[text]Done <tool");
  check_parts("", false, answer, "[text]" + answer);
  check_parts("<tool_call>\n", true, call, "[call]" + call);
  check_parts("", true, "<think><tool_call></think><tool_call>\"\\", "[thinking]<tool_call>[call]\"\\");
}

TEST_CASE("markers that are special tokens count, though they have no text") {
  const test::ChatFolder folder;
  folder.write("tokenizer_config.json", R"({"extra_special_tokens": ["<think>", "</think>"]})");
  AnswerReader reader(folder.load().tokenizer, "", false);
  CHECK(reader.add({0, 800, "", false}).empty());
  CHECK(reader.add({0, 5, "a", false, "a"}).at(0).kind == AnswerPart::Kind::thinking);
  CHECK(reader.add({0, 801, "", false}).empty());
  CHECK(reader.add({0, 5, "a", true, "a"}).at(0).kind == AnswerPart::Kind::text);
}
