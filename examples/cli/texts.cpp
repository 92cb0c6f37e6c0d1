// From the arguments to texts. For microGPT this reads a file as `read_items` in weights/train.py does.
#include <utf8proc.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <new>
#include <utility>

#include "cli/commands.hpp"
#include "microgpt_cuda/io/file.hpp"
#include "microgpt_cuda/io/text.hpp"
#include "microgpt_cuda/model/bpe/unicode.hpp"

namespace cli {
namespace {

namespace detail = microgpt::detail;

constexpr std::size_t max_text_file_bytes = std::size_t{1} << 28;

microgpt::Error holds_no_text(const std::string& path, const char* remedy) {
  return microgpt::Error{name_of(path) + " holds no text; " + remedy};
}

std::string with_newlines(const std::string& text) {
  return detail::replace_all(detail::replace_all(text, "\r\n", "\n"), "\r", "\n");
}

bool can_spell(const microgpt::Model& model, std::string_view text) try {
  model.tokenizer.encode(text);
  return true;
} catch (const microgpt::ArgumentError&) {
  return false;
}

/// As Python has it, which counts the four separators of ASCII too.
bool is_space(char32_t point) {
  return detail::unicode::is(point, detail::unicode::space) || (point >= 0x1C && point <= 0x1F);
}

/// `text` without the characters at its ends for which `drops(character, point)` holds.
template <class Drops>
std::string_view trimmed(std::string_view text, Drops drops) {
  detail::require_utf8(text);
  while (!text.empty()) {
    const detail::Utf8Character first = detail::character_at(text, 0);
    const detail::Utf8Character last = detail::character_before(text, text.size());
    if (drops(text.substr(0, first.size), first.point)) {
      text.remove_prefix(first.size);
    } else if (drops(text.substr(text.size() - last.size), last.point)) {
      text.remove_suffix(last.size);
    } else {
      break;
    }
  }
  return text;
}

/// `form` is UTF8PROC_COMPOSE for NFC, or UTF8PROC_DECOMPOSE for NFD.
std::string normalized(std::string_view text, utf8proc_option_t form) {
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t size = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                             static_cast<utf8proc_ssize_t>(text.size()), &result, form);
  const std::unique_ptr<void, void (*)(void*)> owner(result, std::free);
  if (size < 0) throw std::bad_alloc();  // since the text is UTF-8
  return {result, result + size};
}

/// A file's `text` as one item. microGPT loses the line ends around it, and the space that it has no token
/// for.
std::string as_whole(std::string text, const microgpt::Model& model) {
  if (!model.tokenizer.is_characters()) return text;
  text = with_newlines(detail::replace_all(text, detail::utf8_mark, ""));
  return spelled_for(model, trimmed(text, [&](std::string_view character, char32_t point) {
                       return point == '\n' || (is_space(point) && !can_spell(model, character));
                     }));
}

/// Files that have been joined leave their byte-order marks at the starts of lines.
std::string as_line(std::string_view line, const microgpt::Model& model) {
  if (!model.tokenizer.is_characters())
    return std::string(
        line.substr(detail::starts_with(line, detail::utf8_mark) ? detail::utf8_mark.size() : 0));
  detail::require_short(line, model, "give one item a line");  // before it is composed
  const std::string bare = detail::replace_all(line, detail::utf8_mark, "");
  return spelled_for(
      model, trimmed(bare, [](std::string_view /*character*/, char32_t point) { return is_space(point); }));
}

}  // namespace

std::string name_of(const std::string& path) { return path == "-" ? "standard input" : detail::quote(path); }

std::string spelled_for(const microgpt::Model& model, std::string_view text) {
  const auto is_ascii = [](unsigned char byte) { return byte < 0x80; };
  if (!model.tokenizer.is_characters() || std::all_of(text.begin(), text.end(), is_ascii))
    return std::string(text);
  detail::require_utf8(text);
  std::string composed = normalized(text, UTF8PROC_COMPOSE);
  if (can_spell(model, composed)) return composed;
  if (can_spell(model, text)) return std::string(text);
  std::string decomposed = normalized(text, UTF8PROC_DECOMPOSE);
  return can_spell(model, decomposed) ? decomposed : composed;
}

std::string read_text(const std::string& path) {
  detail::InputFile file = path == "-" ? detail::InputFile(stdin, name_of(path)) : detail::InputFile(path);
  std::string bytes = std::move(file).read(max_text_file_bytes);
  return detail::naming("cannot read " + name_of(path),
                        [&] { return detail::decode_text(std::move(bytes)); });
}

std::vector<int> read_prompt(const Arguments& arguments, const microgpt::Model& model, Length length) {
  const auto ids_of = [&](const microgpt::Prompt& prompt) {
    return length == Length::any ? prompt.opening_ids(model) : prompt.ids(model);
  };
  if (arguments.messages) return read_messages(arguments, model, length).ids;
  if (arguments.prompt_ids) return ids_of(*arguments.prompt_ids);
  if (!arguments.prompt_file)
    return noting_doubled_start(ids_of(spelled_for(model, arguments.prompt.value_or(""))), model);
  const std::string& path = *arguments.prompt_file;
  std::string text = read_text(path);
  return detail::naming("cannot use " + name_of(path) + " as a prompt", [&] {
    if (length != Length::any && model.tokenizer.is_characters())
      detail::require_short(text, model, "shorten it");  // before it is composed
    return noting_doubled_start(ids_of(as_whole(std::move(text), model)), model);
  });
}

std::vector<microgpt::Prompt> read_windows(const std::string& path, const microgpt::Model& model) {
  const std::string name = "cannot score " + name_of(path);
  std::string text = read_text(path);
  text = detail::naming(name, [&] { return as_whole(std::move(text), model); });
  if (text.empty()) throw holds_no_text(path, "give a file with something to score");
  auto windows = detail::naming(name, [&] { return microgpt::Prompt(std::move(text)).windows(model); });
  if (!windows.empty()) noting_doubled_start(windows[0].bare_ids(model), model);
  return windows;
}

void read_lines(const std::string& path, const microgpt::Model& model,
                const std::function<void(const std::string&)>& use) {
  const std::string text = with_newlines(read_text(path));
  bool any = false;
  std::size_t number = 0;
  for (std::size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    ++number;
    try {
      const std::string line = as_line(std::string_view(text).substr(start, end - start), model);
      if (!line.empty()) use(line);
      any = any || !line.empty();
    } catch (const microgpt::ArgumentError& error) {
      throw microgpt::Error(detail::message("line ", number, " of ", name_of(path), ": ", error.what()));
    }
  }
  if (!any) throw holds_no_text(path, "give one item a line");
}

}  // namespace cli
