// The part of Jinja that chat templates use, with transformers' settings. docs/chat.md lists it.
#pragma once

#include <cstddef>
#include <ctime>
#include <string>
#include <string_view>
#include <utility>

#include "microgpt_cuda/model/jinja/evaluator.hpp"
#include "microgpt_cuda/model/jinja/parser.hpp"

namespace microgpt::detail::jinja {

/// Several threads can render one at once. A fault, a missing feature or a passed limit is a ModelError that
/// names the line, and the template's own `raise_exception` is an ArgumentError.
class Template {
 public:
  explicit Template(std::string_view source) {
    if (source.size() > max_source_bytes)
      fail("the chat template passes the limit of ", max_source_bytes, " bytes");
    if (utf8_length(source) < source.size()) fail("the chat template is not UTF-8; save it as UTF-8");
    int line = 1;
    try {
      body_ = Parser(Lexer(source, line).read_all(), line).read_all();
    } catch (const ModelError& error) {
      throw ModelError(with_line(line, error));
    }
  }

  Text render(Variables variables, std::time_t now, std::size_t work = max_work) const {
    int line = 1;
    try {
      return Evaluator(work, now, line).run(body_, std::move(variables));
    } catch (const UndefinedError& error) {
      throw UndefinedError(with_line(line, error), error.name);
    } catch (const ModelError& error) {
      throw ModelError(with_line(line, error));
    }
  }

 private:
  static std::string with_line(int line, const ModelError& error) {
    return message("line ", line, " of the chat template: ", error.what());
  }

  Node body_;
};

}  // namespace microgpt::detail::jinja
