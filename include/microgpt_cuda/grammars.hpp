// Constraints from JSON schemas, regular expressions and grammars. Link microgpt_cuda::grammars for them.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "microgpt_cuda/model/model.hpp"
#include "microgpt_cuda/runtime/constraint.hpp"

namespace microgpt {
namespace detail {

enum class Notation { json_schema, regex, ebnf };

class GrammarCompiler {
 public:
  static constexpr std::size_t max_bytes = 1 << 16;  ///< of a text
  static constexpr std::size_t most_kept = 32;

  virtual ~GrammarCompiler() = default;
  virtual std::shared_ptr<const Constraint> compile(Notation notation, std::string_view text) = 0;
};

/// `tokens` has the bytes of each of the model's ids.
std::shared_ptr<GrammarCompiler> make_grammar_compiler(std::vector<std::string> tokens);

}  // namespace detail

/// Compiles constraints for one model's tokens, and keeps the latest. Any number of threads may call it, and
/// its copies share what it keeps. A text that is wrong, or that cannot be enforced, is an ArgumentError.
class Grammars {
 public:
#ifdef MICROGPT_XGRAMMAR
  explicit Grammars(const Model& model) {
    detail::require_readable(model.tokenizer);
    std::vector<std::string> tokens = model.tokenizer.tokens();
    if (tokens.empty())
      throw ArgumentError("the model has no tokenizer, so its samples have no text to constrain");
    tokens.resize(model.config.vocabulary);
    compiler_ = detail::make_grammar_compiler(std::move(tokens));
  }
#else
  explicit Grammars(const Model& /*model*/) {
    throw UnsupportedError(
        "constraints need the component microgpt_cuda::grammars; build with -DMICROGPT_USE_XGRAMMAR=ON, and "
        "link it",
        detail::NoDriverAdvice{});
  }
#endif

  /// JSON on one line, which conforms to `schema`.
  std::shared_ptr<const Constraint> json_schema(std::string_view schema) const {
    return compiler_->compile(detail::Notation::json_schema, schema);
  }

  /// Any JSON value, on one line.
  std::shared_ptr<const Constraint> json() const { return json_schema("{}"); }

  /// A text that `pattern` matches as a whole.
  std::shared_ptr<const Constraint> regex(std::string_view pattern) const {
    return compiler_->compile(detail::Notation::regex, pattern);
  }

  /// A text of the rule `root`, in the GBNF form of EBNF.
  std::shared_ptr<const Constraint> grammar(std::string_view rules) const {
    return compiler_->compile(detail::Notation::ebnf, rules);
  }

 private:
  std::shared_ptr<detail::GrammarCompiler> compiler_;
};

}  // namespace microgpt
