// What training code adds to the names of tensors.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <string>
#include <string_view>

namespace microgpt::detail {

/// `name` without the parts that PyTorch's wrappers put before a module's own, at any depth: those for
/// several GPUs, for compiling and for activation checkpoints, and TRL's for a value head.
inline std::string without_wrappers(std::string_view name) {
  constexpr std::string_view wrappers[] = {"module.", "_fsdp_wrapped_module.", "_orig_mod.",
                                           "_checkpoint_wrapped_module.", "pretrained_model."};
  std::string result;
  for (std::size_t dot = name.find('.'); dot != std::string_view::npos; dot = name.find('.')) {
    const std::string_view part = name.substr(0, dot + 1);
    if (std::find(std::begin(wrappers), std::end(wrappers), part) == std::end(wrappers)) result += part;
    name.remove_prefix(part.size());
  }
  return result.append(name);
}

}  // namespace microgpt::detail
