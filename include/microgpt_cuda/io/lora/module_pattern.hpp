// The keys of PEFT's `rank_pattern` and `alpha_pattern`.
#pragma once

#include <cstddef>
#include <string>

#include "microgpt_cuda/core/errors.hpp"
#include "microgpt_cuda/model/bpe/regex.hpp"
#include "microgpt_cuda/model/strings.hpp"

namespace microgpt::detail::lora {

/// One of Python's regular expressions, which must match a module's name, or all of it after a dot. The
/// tokenizers' matcher runs it, within its limit of steps. Both functions throw a ModelError.
class ModulePattern {
 public:
  /// A `Pattern` must not match the empty text, so it ends in a newline, which `matches` adds to the name.
  explicit ModulePattern(const std::string& python) try
      : shown_(python.substr(0, most_shown)),
        pattern_(RegexReader::read("^(?:.*\\.)?(?:" + greedy(python) + ")\\n")) {
  } catch (const ModelError&) {
    refuse(python.substr(0, most_shown), "is too long, or has a part that this library does not read");
  }

  bool matches(const std::string& module) const try {
    bool found = false;
    pattern_.scan(module + "\n", [&](std::size_t, std::size_t, bool is_match) { found = found || is_match; });
    return found;
  } catch (const ArgumentError&) {
    refuse(shown_, "takes too many steps to match");
  }

 private:
  static constexpr std::size_t most_shown = 200;

  /// Whether a repeat is lazy changes no match of a whole name.
  static std::string greedy(const std::string& python) {
    return replace_all(replace_all(python, "*?", "*"), "+?", "+");
  }

  [[noreturn]] static void refuse(const std::string& shown, const char* fault) {
    throw ModelError(message("the pattern ", quote(shown), " ", fault,
                             "; write a simpler one that repeats no group, or name each module"));
  }

  std::string shown_;
  Pattern pattern_;
};

}  // namespace microgpt::detail::lora
