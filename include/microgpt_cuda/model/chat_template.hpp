// Messages, and the template that makes a prompt of them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <ctime>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "microgpt_cuda/model/tokenizer.hpp"

namespace microgpt {

struct Message {
  std::string role;  ///< such as system, user, assistant or tool
  std::string content;
  /// Any further fields as a JSON object, such as `tool_calls`. A `content` there that is null or a list of
  /// parts takes the place of the one above.
  std::string fields = {};
};

struct TemplateOptions {
  std::string arguments = {};  ///< more variables as a JSON object, such as `tools` or `enable_thinking`
  std::optional<std::string> source = {};  ///< another template than the model's, in Jinja
  std::optional<std::time_t> now = {};     ///< what `strftime_now` gives; else when the template was read
};

class ChatTemplate;

namespace detail {

struct Rendered {
  std::string text;
  std::vector<ByteRange> from_messages;
};

/// A ChatTemplate holds its Jinja behind this, so only the code that reads templates compiles Jinja.
using Render = std::function<Rendered(const std::vector<Message>& messages, bool opens_answer)>;

inline ChatTemplate make_chat_template(Render render, Tokenizer tokenizer);

/// The two halves of `ChatTemplate::ids`, for a caller that looks at the prompt's text in between.
inline Rendered render_prompt(const ChatTemplate& form, const std::vector<Message>& messages);
inline std::vector<int> encode_prompt(const ChatTemplate& form, const Rendered& rendered);

}  // namespace detail

/// `read_chat_template` makes one. It needs its model no longer, and can serve several threads at once.
/// Messages that the template itself refuses are an ArgumentError. A fault in the template, a feature of
/// Jinja that is not implemented and a passed limit are each a ModelError that names the line.
class ChatTemplate {
 public:
  /// What transformers' `apply_chat_template` gives, where `opens_answer` is `add_generation_prompt`.
  std::string text(const std::vector<Message>& messages, bool opens_answer = true) const {
    return render_(messages, opens_answer).text;
  }

  /// The ids of that text, with no token added. Only the template's own markers become special tokens: one
  /// that is written in a message or a tool stays text.
  std::vector<int> ids(const std::vector<Message>& messages, bool opens_answer = true) const {
    return encode(render_(messages, opens_answer));
  }

  /// What the template writes after an answer, as a stop string: a special token such as <|im_end|>, or else
  /// a line of text. There is none if it writes nothing there, or takes no such conversation.
  std::optional<std::string> end_of_turn() const {
    const std::string after_last = written_after_answer(/*is_last=*/true);
    if (std::optional<std::string> marker = first_marker(after_last)) return marker;
    return first_marker(written_after_answer(/*is_last=*/false));  // the next turn's start ends this one
  }

 private:
  friend ChatTemplate detail::make_chat_template(detail::Render render, Tokenizer tokenizer);
  friend detail::Rendered detail::render_prompt(const ChatTemplate& form,
                                                const std::vector<Message>& messages);
  friend std::vector<int> detail::encode_prompt(const ChatTemplate& form, const detail::Rendered& rendered);

  ChatTemplate(detail::Render render, Tokenizer tokenizer)
      : render_(std::move(render)), tokenizer_(std::move(tokenizer)), markers_(turn_markers()) {}

  std::vector<int> encode(const detail::Rendered& rendered) const {
    return tokenizer_.encode(rendered.text, {rendered.from_messages, markers_});
  }

  /// The tokens that close and open a user's turn. DeepSeek's tokenizers do not mark theirs as special.
  std::vector<int> turn_markers() const try {
    const std::string all = text({{"user", "Probe0"}, {"assistant", "Probe1"}, {"user", "Probe2"}}, false);
    const std::size_t question = all.find("Probe0");
    const std::size_t next = all.rfind("Probe2");
    if (question == std::string::npos || next == std::string::npos || next < question) return {};
    const std::size_t start = question + std::strlen("Probe0");
    const std::string between = all.substr(start, next - start);
    const std::vector<int> ids = tokenizer_.encode(between);
    if (ids.empty()) return {};
    std::vector<int> markers;  // and never white space, which some tokenizers have as added tokens
    if (between.find_first_of("<[") == 0) markers.push_back(ids.front());
    if (between.back() == '>' || between.back() == ']') markers.push_back(ids.back());
    return markers;
  } catch (const Error&) {
    return {};
  }

  std::string written_after_answer(bool is_last) const try {
    const std::string answer = "Probe1";
    const std::string question = "Probe2";
    std::vector<Message> messages{{"user", "Hello"}, {"assistant", answer}};
    if (!is_last) messages.push_back({"user", question});
    std::string after = text(messages, /*opens_answer=*/false);
    const std::size_t start = after.rfind(answer);
    if (start == std::string::npos) return "";
    after.erase(0, start + answer.size());
    return after.substr(0, after.find(question));
  } catch (const Error&) {
    return "";
  }

  std::optional<std::string> first_marker(const std::string& after) const {
    const std::size_t start = after.find_first_not_of(" \t\n");
    if (start == std::string::npos) return std::nullopt;
    std::size_t end = std::min(after.find('\n', start), after.size());
    for (const int id : tokenizer_.encode(after)) {
      const std::optional<std::string> special = tokenizer_.special_text(id);
      if (!special) continue;
      if (after.find(*special) == start) return special;
      end = std::min(end, after.find(*special, start));
      break;
    }
    return after.substr(0, after.find_last_not_of(' ', end - 1) + 1);
  }

  detail::Render render_;
  Tokenizer tokenizer_;
  std::vector<int> markers_;
};

inline ChatTemplate detail::make_chat_template(Render render, Tokenizer tokenizer) {
  return {std::move(render), std::move(tokenizer)};
}

inline detail::Rendered detail::render_prompt(const ChatTemplate& form,
                                              const std::vector<Message>& messages) {
  return form.render_(messages, /*opens_answer=*/true);
}

inline std::vector<int> detail::encode_prompt(const ChatTemplate& form, const Rendered& rendered) {
  return form.encode(rendered);
}

}  // namespace microgpt
