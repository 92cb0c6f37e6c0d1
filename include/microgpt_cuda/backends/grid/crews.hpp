// Which blocks take part in each stage of a layer.
#pragma once

#include <array>

#include "microgpt_cuda/backends/grid/cut.hpp"

namespace microgpt::detail::grid {

/// A layer's matrices in the order that they are used, and then the head.
enum Which { qkv, attention_output, mlp_up, mlp_down, head };

/// Large matrices are spread over all the blocks. Small ones gain nothing by that, since their stages are
/// chains of waits. So the front blocks take the products of the stream's norm, and the back ones the
/// updates. Each vector then has fewer readers, and these are ready for it, since they had no part in making
/// it.
class Crews {
 public:
  /// `attending` is the number of a row's tasks of attention, in a short context.
  Crews(const std::array<Storage, 4>& matrices, int blocks, int attending, int chunk_room)
      : last_attending(blocks - 1), matrices_(matrices), blocks_(blocks), chunk_room_(chunk_room) {
    // Where attention's blocks are few, they have no part in QKV, and read the KV cache in the meantime.
    const int spared = 8 * attending <= blocks ? attending : 0;
    spread(spared);
    divide(spared);
  }

  std::array<Cut, 4> cuts;
  int last_attending;  ///< attention's tasks are dealt from this block down

 private:
  void spread(int spared) {
    cuts = {over(qkv, blocks_ - spared), over(attention_output, blocks_), over(mlp_up, blocks_),
            over(mlp_down, blocks_)};
    // Where a narrow matrix leaves half the blocks idle, the other one gets those.
    if (!cuts[mlp_down].has(blocks_ / 2)) cuts[mlp_down].reverse(blocks_);
  }

  void divide(int spared) {
    int back = 0;
    while (back < blocks_ / 3 && is_small(mlp_up, blocks_ - back - 1)) ++back;
    const int front = blocks_ - back;
    if (!is_small(qkv, front)) return;
    // Attention's blocks lie between QKV's and those of its own output.
    const int for_output = over(qkv, front).has(front - spared) ? back - spared : back;
    if (!is_small(attention_output, for_output)) return;
    cuts[qkv] = over(qkv, front);
    last_attending = blocks_ - 1 - for_output;
    put_at_back(attention_output, for_output);
    if (!is_small(mlp_down, back)) return;
    cuts[mlp_up] = over(mlp_up, front);
    put_at_back(mlp_down, back);
  }

  Cut over(Which which, int blocks) const { return Cutter(blocks, chunk_room_).cut(matrices_[which], true); }

  /// Whether each of so many `blocks` gets one chunk, and each warp a short part of it.
  bool is_small(Which which, int blocks) const {
    if (blocks <= 0) return false;
    const Cut cut = over(which, blocks);
    return cut.chunk_outputs == cut.block_outputs && cut.chunk_inputs == cut.inputs &&
           cut.shares[0].end <= register_inputs;
  }

  void put_at_back(Which which, int blocks) {
    cuts[which] = over(which, blocks);
    cuts[which].reverse(blocks_);
  }

  std::array<Storage, 4> matrices_;
  int blocks_;
  int chunk_room_;
};

}  // namespace microgpt::detail::grid
