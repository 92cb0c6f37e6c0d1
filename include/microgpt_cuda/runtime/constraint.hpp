// A rule that a sample's new text must follow. `Grammars` makes them.
#pragma once

#include <memory>
#include <vector>

#include "microgpt_cuda/runtime/token_mask.hpp"

namespace microgpt {

/// It never changes, so any number of samples, requests and threads may share one.
class Constraint {
 public:
  /// Follows one sample. It never sees an end token.
  class Matcher {
   public:
    virtual ~Matcher() = default;

    /// Adds the tokens that may come next to `allowed`, which has none.
    virtual void allow_next(TokenMask& allowed) = 0;
    /// Whether the sample may end here.
    virtual bool is_complete() = 0;
    /// Up to `most` tokens whose text must come next. The model may still spell it with others.
    virtual std::vector<int> forced(int most) = 0;

    virtual void add(int token) = 0;
    virtual void take_back(int tokens) = 0;
  };

  virtual ~Constraint() = default;

  /// That of the model which it is for.
  virtual int vocabulary() const = 0;
  virtual std::unique_ptr<Matcher> start() const = 0;
};

}  // namespace microgpt
