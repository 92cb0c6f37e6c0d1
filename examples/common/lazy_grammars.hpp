#pragma once

#include <mutex>
#include <optional>

#include "microgpt_cuda/grammars.hpp"

namespace programs {

/// Makes a model's Grammars when they are first wanted, since that sorts its vocabulary, and fails in a build
/// without the component. Any number of threads may use it.
class LazyGrammars {
 public:
  /// `model` must outlive it.
  explicit LazyGrammars(const microgpt::Model& model) : model_(model) {}

  const microgpt::Grammars* operator->() {
    const std::lock_guard lock(mutex_);
    return grammars_ ? &*grammars_ : &grammars_.emplace(model_);
  }

 private:
  const microgpt::Model& model_;
  std::mutex mutex_;
  std::optional<microgpt::Grammars> grammars_;
};

}  // namespace programs
