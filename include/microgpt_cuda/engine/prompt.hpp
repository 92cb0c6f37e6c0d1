#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/model/model.hpp"

namespace microgpt {
namespace detail {

/// How many ids at the start of `a` and `b` are the same.
inline std::size_t shared_length(const std::vector<int>& a, const std::vector<int>& b) {
  return std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
}

/// Refuses a text whose start alone overflows the context, since all of it could take minutes and gigabytes
/// to tokenize. The start doubles until it does, so the time depends on the context and not on the text.
inline void require_short(std::string_view text, const Model& model, const char* remedy) {
  constexpr std::size_t shortest_start = std::size_t{1} << 16;
  constexpr std::size_t margin = 1024;  // for the tokens near the cut, which the rest of the text may change
  for (std::size_t size = shortest_start; size <= text.size() / 2; size *= 2) {
    std::size_t end = size;
    while (end > size - 3 && (text[end] & 0xC0) == 0x80) --end;  // to the start of a character
    if (model.tokenizer.encode(text.substr(0, end)).size() <= model.config.context + margin) continue;
    throw ArgumentError(
        message("the text has ", text.size(), " bytes, and its first ", end,
                " are more tokens than the model's context of ", model.config.context, " holds; ",
                model.full_context > model.config.context ? "raise LoadOptions::context, or " : "", remedy));
  }
}

}  // namespace detail

/// What a sample starts from, or a text to score. The default is the model's start token alone.
/// Each function throws an ArgumentError if the model cannot take it.
class Prompt {
 public:
  Prompt() = default;
  /// UTF-8 text. It gets what its model expects: microGPT's start token, or the special tokens that a Hugging
  /// Face tokenizer adds. Where that leaves nothing, it is the start token.
  Prompt(std::string text) : content_(std::move(text)) {}
  Prompt(const char* text) : content_(text) {}
  /// Ids, which are fed exactly as given.
  Prompt(std::vector<int> ids) : content_(std::move(ids)) {}

  /// Its ids with no special token added, as where it continues a sequence.
  std::vector<int> bare_ids(const Model& model) const {
    if (const auto* text = std::get_if<std::string>(&content_))
      return text->empty() ? std::vector<int>{} : in_range(model.tokenizer.encode(*text), model.config);
    return in_range(std::get<std::vector<int>>(content_), model.config);
  }

  /// Its ids at the start of a sequence, however many or few.
  std::vector<int> opening_ids(const Model& model) const {
    if (!is_text()) return bare_ids(model);
    std::vector<int> ids = in_range(model.tokenizer.with_special_tokens(bare_ids(model)), model.config);
    const int start = model.config.start_token;
    if (start >= 0 && (ids.empty() || model.tokenizer.is_characters())) ids.insert(ids.begin(), start);
    return ids;
  }

  /// The ids that `model` is fed: at least one, and no more than its context holds.
  std::vector<int> ids(const Model& model) const {
    require_short(model);
    std::vector<int> ids = some_ids(model);
    require_fit(ids, ids.size(), model, "shorten it");
    return ids;
  }

  /// The ids that scoring goes through, of which the first is only fed and the last only predicted.
  /// microGPT's text gets the end token after it, unless it fills the context, as a sample can.
  std::vector<int> scored_ids(const Model& model) const {
    require_short(model, to_score_in_windows);
    std::vector<int> ids = some_ids(model);
    require_fit(ids, ids.size() - 1, model, to_score_in_windows);
    if (is_scored_with_end(model) && ids.size() <= static_cast<std::size_t>(model.config.context))
      ids.push_back(model.config.end_token);
    return ids;
  }

  /// A text of any length as consecutive windows to score, each of which fills the context. A window starts
  /// with the last token of the one before, so every token but the first is predicted once.
  std::vector<Prompt> windows(const Model& model) const {
    std::vector<int> ids = some_ids(model);
    if (is_scored_with_end(model)) ids.push_back(model.config.end_token);
    const std::size_t context = model.config.context;
    std::vector<Prompt> result;
    for (std::size_t first = 0; first + 1 < ids.size(); first += context) {
      const std::size_t end = std::min(first + context + 1, ids.size());
      result.emplace_back(std::vector<int>(ids.data() + first, ids.data() + end));
    }
    return result;
  }

 private:
  friend class Session;

  static constexpr const char* to_score_in_windows =
      "shorten it, or score it in windows with Prompt::windows";

  void require_short(const Model& model, const char* remedy = "shorten it") const {
    if (const auto* text = std::get_if<std::string>(&content_)) detail::require_short(*text, model, remedy);
  }

  bool is_text() const { return std::holds_alternative<std::string>(content_); }

  bool is_scored_with_end(const Model& model) const {
    return is_text() && model.tokenizer.is_characters() && model.config.end_token >= 0;
  }

  static std::vector<int> in_range(std::vector<int> ids, const Config& config) {
    for (const int id : ids) {
      if (id < 0 || id >= config.vocabulary) {
        throw ArgumentError(detail::message("the prompt holds id ", id, ", and the model's ids are 0 to ",
                                            config.vocabulary - 1,
                                            "; take the ids from this model's tokenizer"));
      }
    }
    return ids;
  }

  std::vector<int> some_ids(const Model& model) const {
    std::vector<int> ids = opening_ids(model);
    if (ids.empty()) {
      throw ArgumentError(is_text() ? "the prompt is empty, and the model has no start token; give a prompt"
                                    : "the prompt has no ids; give at least one");
    }
    return ids;
  }

  /// Throws unless the context holds the `fed` of the `ids` that go through the model.
  void require_fit(const std::vector<int>& ids, std::size_t fed, const Model& model,
                   std::string remedy) const {
    if (fed <= static_cast<std::size_t>(model.config.context)) return;
    if (fed <= static_cast<std::size_t>(model.full_context))
      remedy = detail::message("raise LoadOptions::context to ", fed, " or more, or ", remedy);
    const bool started = is_text() && ids[0] == model.config.start_token;
    throw ArgumentError(
        detail::message("the text has ", ids.size(), " tokens", started ? " with its start token" : "",
                        ", and the model's context holds ", model.config.context, "; ", remedy));
  }

  std::variant<std::string, std::vector<int>> content_;
};

/// One prompt for all samples, or a list with one for each. It converts from either.
struct Prompts {
  std::vector<Prompt> list{Prompt()};
  bool one_each = false;

  Prompts() = default;
  template <class One, class = std::enable_if_t<std::is_convertible_v<One, Prompt>>>
  Prompts(One prompt) : list{Prompt(std::move(prompt))} {}
  Prompts(std::vector<Prompt> each) : list(std::move(each)), one_each(true) {}
  Prompts(const std::vector<std::string>& each) : list(each.begin(), each.end()), one_each(true) {}
};

}  // namespace microgpt
