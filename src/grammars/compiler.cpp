// Grammars, by XGrammar's C++ core.
#include <xgrammar/xgrammar.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "clean_text.hpp"
#include "microgpt_cuda/grammars.hpp"
#include "schema.hpp"

namespace {

/// XGrammar warns, on the calling thread, of what it ignores in a text. That is a refusal here.
thread_local std::string last_warning;

/// A warning without the words that say it is ignored, which would be false in a refusal.
std::string cause_in(std::string warning) {
  for (const char* words : {"; ignoring", ". It is ignored", " and is ignored", " is ignored"})
    warning = warning.substr(0, warning.find(words));
  return warning;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): it calls these in place of printing
namespace xgrammar {

[[noreturn]] void LogFatalImpl(const std::string& /*file*/, int /*line*/, const std::string& text) {
  const std::size_t after_check = text.find(" is false: ");
  throw microgpt::ArgumentError(after_check == std::string::npos ? text : text.substr(after_check + 11));
}

void LogMessageImpl(const std::string& /*file*/, int /*line*/, int /*level*/, const std::string& text) {
  last_warning = text;
}

}  // namespace xgrammar
// NOLINTEND(readability-identifier-naming)

namespace microgpt::detail {
namespace {

/// What all of a model's constraints share.
struct Spellings {
  explicit Spellings(std::vector<std::string> all)
      : tokens(std::move(all)), json(tokens, true), other(tokens, false) {
    for (std::size_t id = 0; id < tokens.size(); ++id) {
      ids[tokens[id]] = static_cast<int>(id);  // the last, since those of single bytes come first
      longest = std::max(longest, tokens[id].size());
    }
  }

  /// The first `most` tokens of `text`, each as long as it can be.
  std::vector<int> spell(std::string_view text, int most) const {
    std::vector<int> spelt;
    while (static_cast<int>(spelt.size()) < most) {
      std::string_view start = text.substr(0, longest);
      while (!start.empty() && ids.count(start) == 0) start.remove_suffix(1);
      if (start.empty()) break;
      spelt.push_back(ids.at(start));
      text.remove_prefix(start.size());
    }
    return spelt;
  }

  std::vector<std::string> tokens;
  CleanText json;
  CleanText other;
  std::unordered_map<std::string_view, int> ids;
  std::size_t longest = 0;
};

class GrammarMatcher final : public ConstraintMatcher {
 public:
  GrammarMatcher(const xgrammar::CompiledGrammar& grammar, std::shared_ptr<const Spellings> spellings,
                 bool is_json)
      : matcher_(grammar),
        spellings_(std::move(spellings)),
        clean_(is_json ? spellings_->json : spellings_->other) {}

  void allow_next(TokenMask& allowed) override {
    std::int64_t words = pieces(allowed.vocabulary(), 32);
    DLTensor mask{allowed.words(), {kDLCPU, 0}, 1, xgrammar::GetBitmaskDLType(), &words, nullptr, 0};
    matcher_.FillNextTokenBitmask(&mask);
    clean_.restrict(states_.back(), allowed);
  }

  bool is_complete() override { return matcher_.IsCompleted(); }

  std::vector<int> forced(int most) override {
    return spellings_->spell(matcher_.FindJumpForwardString(), most);
  }

  void add(int token) override {
    const CleanText::State state = clean_.after(states_.back(), spellings_->tokens.at(token));
    if (state == CleanText::broken || !matcher_.AcceptToken(token))
      throw ArgumentError(message("the constraint cannot go on with token ", token));
    states_.push_back(state);
  }

  void take_back(int tokens) override {
    matcher_.Rollback(tokens);
    states_.resize(states_.size() - tokens);
  }

 private:
  xgrammar::GrammarMatcher matcher_;
  std::shared_ptr<const Spellings> spellings_;
  const CleanText& clean_;
  std::vector<CleanText::State> states_{CleanText::whole_character};  // and one after each token
};

class CompiledGrammar final : public Constraint {
 public:
  CompiledGrammar(xgrammar::CompiledGrammar grammar, std::shared_ptr<const Spellings> spellings, bool is_json)
      : grammar_(std::move(grammar)), spellings_(std::move(spellings)), is_json_(is_json) {}

  int vocabulary() const override { return static_cast<int>(spellings_->tokens.size()); }

 private:
  std::unique_ptr<ConstraintMatcher> start() const override {
    return std::make_unique<GrammarMatcher>(grammar_, spellings_, is_json_);
  }

  xgrammar::CompiledGrammar grammar_;
  std::shared_ptr<const Spellings> spellings_;
  bool is_json_;
};

class CachingCompiler final : public GrammarCompiler {
 public:
  explicit CachingCompiler(std::vector<std::string> tokens)
      : spellings_(std::make_shared<const Spellings>(std::move(tokens))),
        tokenizer_(spellings_->tokens, xgrammar::VocabType::RAW, std::nullopt, std::vector<std::int32_t>{}) {}

  std::shared_ptr<const Constraint> compile(Notation notation, std::string_view text) override {
    const std::string what = notation == Notation::json_schema ? "the schema"
                             : notation == Notation::regex     ? "the regular expression"
                                                               : "the grammar";
    if (text.size() > max_bytes)
      throw ArgumentError(message(what, " has ", text.size(), " bytes, and the limit is ", max_bytes));
    if (auto kept = recall(notation, text)) return kept;
    const std::string source =
        notation == Notation::json_schema ? StrictSchema(text).text() : std::string(text);
    std::shared_ptr<const Constraint> made;
    try {
      made = make(notation, source);
    } catch (const std::runtime_error& error) {
      throw ArgumentError(message(what, " cannot be enforced: ", printable(error.what())));
    }
    const std::lock_guard lock(mutex_);
    latest_.push_front({notation, std::string(text), made});
    if (latest_.size() > most_kept) latest_.pop_back();
    return made;
  }

 private:
  struct Entry {
    Notation notation;
    std::string text;
    std::shared_ptr<const Constraint> constraint;
  };

  std::shared_ptr<const Constraint> recall(Notation notation, std::string_view text) {
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(latest_.begin(), latest_.end(), [&](const Entry& entry) {
      return entry.notation == notation && entry.text == text;
    });
    if (found == latest_.end()) return nullptr;
    latest_.splice(latest_.begin(), latest_, found);
    return found->constraint;
  }

  std::shared_ptr<const Constraint> make(Notation notation, const std::string& source) const {
    require_utf8(source);
    if (source.find('\0') != std::string::npos) throw ArgumentError("it holds a NUL byte");
    last_warning.clear();
    // Fixed spaces bound the whitespace, and make more of the text forced.
    const xgrammar::Grammar grammar =
        notation == Notation::json_schema
            ? xgrammar::Grammar::FromJSONSchema(source, /*any_whitespace=*/false, std::nullopt,
                                                std::pair{", ", ": "})
        : notation == Notation::regex ? xgrammar::Grammar::FromRegex(source)
                                      : xgrammar::Grammar::FromEBNF(source);
    const int threads = std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, 8);
    xgrammar::CompiledGrammar compiled =
        xgrammar::GrammarCompiler(tokenizer_, threads, /*cache_enabled=*/false).CompileGrammar(grammar);
    if (!last_warning.empty()) throw ArgumentError(cause_in(last_warning));
    return std::make_shared<CompiledGrammar>(std::move(compiled), spellings_,
                                             notation == Notation::json_schema);
  }

  std::shared_ptr<const Spellings> spellings_;
  xgrammar::TokenizerInfo tokenizer_;
  std::mutex mutex_;
  std::list<Entry> latest_;  // first
};

}  // namespace

std::shared_ptr<GrammarCompiler> make_grammar_compiler(std::vector<std::string> tokens) {
  return std::make_shared<CachingCompiler>(std::move(tokens));
}

}  // namespace microgpt::detail
