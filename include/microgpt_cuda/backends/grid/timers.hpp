// The stages that a timed build of the grid kernel counts cycles for.
#pragma once

#include "microgpt_cuda/core/macros.hpp"

namespace microgpt::detail::grid {

struct Timer {
  enum Stage {
    embed,
    attention_norm,
    qkv,
    attention,
    await_attended,
    attention_output,
    mlp_norm,
    mlp_up,
    await_hidden,
    mlp_down,
    final_norm,
    head,
    sample,
    count
  };

  /// That of the product with this place in a layer, or at 4 of the head. The wait for its input is the one
  /// before.
  MICROGPT_HOST_DEVICE static int of_product(int which) {
    return which == 0 ? qkv : attention_output + 2 * (which - 1);
  }

  static constexpr const char* names[count] = {"embed",
                                               "wait, add, norm",
                                               "qkv",
                                               "wait, attention",
                                               "wait for attention",
                                               "attention output",
                                               "wait, add, norm",
                                               "MLP up",
                                               "wait for hidden",
                                               "MLP down",
                                               "wait, add, final norm",
                                               "head",
                                               "wait, sample"};
};

}  // namespace microgpt::detail::grid
