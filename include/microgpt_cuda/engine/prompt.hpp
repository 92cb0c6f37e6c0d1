#pragma once

#include <cstddef>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/model/model.hpp"

namespace microgpt {

/// What a sample starts from, or a text to score. The default is the model's start token alone.
class Prompt {
 public:
  Prompt() = default;
  /// UTF-8 text, which gets the model's start token before it.
  Prompt(std::string text) : content_(std::move(text)) {}
  Prompt(const char* text) : content_(text) {}
  /// Ids, which are fed exactly as given.
  Prompt(std::vector<int> ids) : content_(std::move(ids)) {}

  /// The ids that `model` is fed. Throws an ArgumentError if it cannot take them.
  std::vector<int> ids(const Model& model) const { return checked_ids(model, model.config.context); }

  /// The ids that scoring goes through, of which the first is only fed and the last only predicted.
  /// Text gets the end token after it, unless it fills the context, as a sample can.
  std::vector<int> scored_ids(const Model& model) const {
    std::vector<int> ids = checked_ids(model, model.config.context + 1);
    if (is_text() && ids.size() <= static_cast<std::size_t>(model.config.context))
      ids.push_back(model.config.end_token);
    if (ids.size() < 2) throw ArgumentError("one id leaves nothing to score; give at least two");
    return ids;
  }

 private:
  bool is_text() const { return std::holds_alternative<std::string>(content_); }

  std::vector<int> checked_ids(const Model& model, std::size_t most) const {
    const Config& config = model.config;
    std::vector<int> ids = is_text() ? model.tokenizer.encode(std::get<std::string>(content_))
                                     : std::get<std::vector<int>>(content_);
    if (is_text()) ids.insert(ids.begin(), config.start_token);
    if (ids.empty()) throw ArgumentError("the prompt has no ids; give at least one");
    if (ids.size() > most) {
      throw ArgumentError(
          detail::message("the text has ", ids.size(), " tokens", is_text() ? " with its start token" : "",
                          ", and the model's context holds ", config.context, "; shorten it"));
    }
    for (const int id : ids) {
      if (id < 0 || id >= config.vocabulary) {
        throw ArgumentError(detail::message("the prompt holds id ", id, ", and the model's ids are 0 to ",
                                            config.vocabulary - 1));
      }
    }
    return ids;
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
