#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "microgpt_cuda/backends/operators/forward.cuh"

namespace microgpt::detail::operators {

/// Ids on the host, for consecutive positions of one of a cache's sequences.
struct Piece {
  const int* ids;
  int count;
  int sequence = 0;
  int position = 0;
};

/// Feeds pieces through a model, as many tokens at a time as are worth the memory.
template <class T>
class MICROGPT_LOCAL Prefill {
 public:
  static constexpr int most_tokens = 2048;

  explicit Prefill(Forward<T>& forward) : forward_(forward) {}

  /// Calls `after_pass(done, count)` once a pass is enqueued that took the next `count` tokens after `done`
  /// others.
  template <class AfterPass>
  void feed(const std::vector<Piece>& pieces, const Cache<T>& cache, cudaStream_t stream,
            AfterPass after_pass) {
    std::vector<Piece> pass;
    int done = 0;
    int count = 0;
    const auto flush = [&] {
      const Tokens tokens = upload(pass, count, stream);
      forward_.reserve(count, tokens.context, 0, stream);
      forward_.run(tokens, cache, stream);
      after_pass(done, count);
      done += std::exchange(count, 0);
      pass.clear();
    };
    for (Piece rest : pieces) {
      while (rest.count > 0) {
        const int taken = std::min(rest.count, most_tokens - count);
        pass.push_back({rest.ids, taken, rest.sequence, rest.position});
        rest = {rest.ids + taken, rest.count - taken, rest.sequence, rest.position + taken};
        count += taken;
        if (count == most_tokens) flush();
      }
    }
    if (count > 0) flush();
  }

  /// Feeds one piece, and enqueues the logits after its last token.
  void feed(const Piece& piece, const Cache<T>& cache, MatrixView<float> logits, Penalty penalty,
            cudaStream_t stream) {
    feed({piece}, cache, stream, [&](int done, int count) {
      if (done + count == piece.count) forward_.head(logits, count - 1, penalty, stream);
    });
  }

  /// Describes one pass, of `count` tokens in all, in GPU memory that lasts until the next call.
  Tokens upload(const std::vector<Piece>& pass, int count, cudaStream_t stream) {
    const int* ids = table_.data();
    Tokens tokens{count,           ids, ids + count,
                  ids + 2 * count, 0,   {ids + 3 * count, static_cast<int>(pass.size()), 0}};
    std::vector<int> table(3 * count + 1);  // ids, positions, sequences, and where each piece starts
    for (const Piece& piece : pass) {
      const int start = table.back();
      for (int i = 0; i < piece.count; ++i) {
        table[start + i] = piece.ids[i];
        table[count + start + i] = piece.position + i;
        table[2 * count + start + i] = piece.sequence;
      }
      table.push_back(start + piece.count);
      tokens.context = std::max(tokens.context, piece.position + piece.count);
      tokens.runs.longest = std::max(tokens.runs.longest, piece.count);
    }
    if (tokens.runs.longest == 1) tokens.runs = {};  // a tile of tokens would be nearly empty
    copy(table_.data(), table.data(), table.size(), stream);
    return tokens;
  }

 private:
  Forward<T>& forward_;
  Buffer<int> table_{4 * most_tokens + 1};
};

}  // namespace microgpt::detail::operators
