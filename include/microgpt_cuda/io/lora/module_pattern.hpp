// The keys of PEFT's `rank_pattern` and `alpha_pattern`.
#pragma once

#include <regex.h>

#include <algorithm>
#include <cstddef>
#include <memory>
#include <string>

#include "microgpt_cuda/core/errors.hpp"

namespace microgpt::detail::lora {

/// One of Python's regular expressions, which must match a module's name, or all of it after a dot.
/// The C library does the matching, since <regex> would add seconds to every build that loads a model.
class ModulePattern {
 public:
  /// Throws a ModelError for what the two kinds of expression do not share.
  explicit ModulePattern(const std::string& python) {
    auto compiled = std::make_unique<regex_t>();
    const std::string whole = "^(.*\\.)?(" + as_posix(python) + ")$";
    if (regcomp(compiled.get(), whole.c_str(), REG_EXTENDED | REG_NOSUB) != 0) refuse(python);
    compiled_ = {compiled.release(), [](regex_t* done) {
                   regfree(done);
                   delete done;
                 }};
  }

  bool matches(const std::string& module) const {
    return regexec(compiled_.get(), module.c_str(), 0, nullptr, 0) == 0;
  }

 private:
  static constexpr std::size_t longest = 1000;
  static constexpr int most_pluses = 8;  ///< each may double the compiled size

  [[noreturn]] static void refuse(const std::string& python) {
    throw ModelError(message("the pattern ", quote(python.substr(0, longest)),
                             " is not one that this library reads; write it in at most ", longest,
                             " characters with . * + ? | ( ) [ ] ^ $ \\. \\d and \\w, or name each module"));
  }

  /// What the escape whose letter is at `at` stands for, as it is written between brackets.
  static const char* escaped_characters(const std::string& python, std::size_t at) {
    if (python[at] == 'd') return "0-9";
    if (python[at] == 'w') return "[:alnum:]_";
    if (python[at] != '.') refuse(python);
    return ".";
  }

  /// How many characters after `at` make a repeat lazy or a group capture nothing, which changes no match.
  static std::size_t needless_after(const std::string& python, std::size_t at) {
    if (python[at + 1] != '?') return 0;
    if (python[at] != '(') return python[at] == '*' || python[at] == '+' ? 1 : 0;
    if (python[at + 2] != ':') refuse(python);
    return 2;
  }

  static std::string as_posix(const std::string& python) {
    if (python.size() > longest || std::count(python.begin(), python.end(), '+') > most_pluses ||
        python.find_first_of(std::string("{\0", 2)) != std::string::npos)
      refuse(python);
    std::string posix;
    bool in_brackets = false;
    for (std::size_t at = 0; at < python.size(); ++at) {
      if (python[at] == '\\') {
        const std::string members = escaped_characters(python, ++at);
        posix += in_brackets ? members : "[" + members + "]";
        continue;
      }
      posix += python[at];
      if (python[at] == '[' || python[at] == ']') in_brackets = python[at] == '[';
      if (!in_brackets) at += needless_after(python, at);
    }
    return posix;
  }

  std::shared_ptr<const regex_t> compiled_;
};

}  // namespace microgpt::detail::lora
