// A rule that a sample's new text must follow. `Grammars` makes them.
#pragma once

#include <memory>
#include <vector>

#include "microgpt_cuda/runtime/token_mask.hpp"

namespace microgpt {

class Constraint;

namespace detail {

/// Follows one sample under a constraint. It never sees an end token.
class ConstraintMatcher {
 public:
  virtual ~ConstraintMatcher() = default;

  /// Adds the tokens that may come next to `allowed`, which has none.
  virtual void allow_next(TokenMask& allowed) = 0;
  /// Whether the sample may end here.
  virtual bool is_complete() = 0;
  /// Up to `most` tokens whose text must come next. The model may still spell it with others.
  virtual std::vector<int> forced(int most) = 0;

  virtual void add(int token) = 0;
  virtual void take_back(int tokens) = 0;
};

inline std::unique_ptr<ConstraintMatcher> start_matching(const Constraint& constraint);

}  // namespace detail

/// It never changes, so any number of samples, requests and threads may share one. For a rule of your own,
/// set `Options::mask`.
class Constraint {
 public:
  virtual ~Constraint() = default;

  /// That of the model which it is for.
  virtual int vocabulary() const = 0;

 private:
  friend std::unique_ptr<detail::ConstraintMatcher> detail::start_matching(const Constraint& constraint);

  virtual std::unique_ptr<detail::ConstraintMatcher> start() const = 0;
};

inline std::unique_ptr<detail::ConstraintMatcher> detail::start_matching(const Constraint& constraint) {
  return constraint.start();
}

}  // namespace microgpt
