// The stages that a timed build of the grid kernel counts cycles for.
#pragma once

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
