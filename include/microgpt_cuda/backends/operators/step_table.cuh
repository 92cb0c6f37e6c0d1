// A step's rows as the kernels read them. They lie in GPU memory, at places that depend on the shape alone,
// so a graph holds no id, page, seed or option.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <vector>

#include "microgpt_cuda/backends/operators/step_shape.hpp"
#include "microgpt_cuda/core/resources.cuh"
#include "microgpt_cuda/ops/attention.cuh"

namespace microgpt::detail::operators {

/// The tokens of one pass. The arrays are in GPU memory, and mean what they do in ops::Attention.
struct Tokens {
  int count = 0;
  int* ids = nullptr;
  int* positions = nullptr;  ///< -1 for those that only round the count up
  const int* sequences = nullptr;
  MatrixView<const int> table = {};
  int context = 0;
  ops::Runs runs = {};
};

/// How one row draws its token.
struct Pick {
  Sampling sampling = {0};
  Draw draw = {};
  Penalties penalties = {};
  bool adjusts = false;
  bool feeds_back = false;  ///< whether its token is its input in a next step
  int steps = 0;            ///< that it has made
};

class MICROGPT_LOCAL StepTable {
 public:
  Tokens tokens;
  Pick* picks = nullptr;             ///< one for each row
  const int* last_tokens = nullptr;  ///< each row's last, among the pass's

  /// Enqueues the one copy that describes a run of `steps` steps.
  void upload(const std::vector<Row>& rows, const StepShape& shape, int steps, cudaStream_t stream) {
    lay_out(shape);
    int token = 0;
    int* run = on_host(tokens.runs.starts);
    for (int index = 0; index < static_cast<int>(rows.size()); ++index) {
      const Row& row = rows[index];
      for (int i = 0; i < row.count; ++i, ++token) {
        on_host(tokens.ids)[token] = row.ids[row.position + i];
        on_host(tokens.positions)[token] = row.position + i;
        on_host(tokens.sequences)[token] = index;
        if (shape.has_runs && i % shape.longest_run() == 0) *run++ = token;
      }
      on_host(last_tokens)[index] = token - 1;
      if (row.count > 0)
        std::copy_n(row.pages, pieces(row.end() + steps - 1, page_size), on_host(tokens.table.row(index)));
      if (row.draws)
        set_pick(index,
                 {row.options->sampling, row.draw(), penalties_of(*row.options), row.adjusts(), steps > 1});
    }
    std::fill(on_host(tokens.positions) + token, on_host(tokens.positions) + shape.tokens, -1);
    std::fill(run, on_host(tokens.runs.starts) + shape.runs() + 1, token);
    if (!shape.has_runs) tokens.runs = {};
    copy(device_.data(), host_.data(), host_.size(), stream);
  }

 private:
  static constexpr int pick_ints = sizeof(Pick) / sizeof(int);

  void lay_out(const StepShape& shape) {
    constexpr std::size_t least_room = 1 << 15;  // so that it seldom moves
    const std::size_t size = static_cast<std::size_t>(shape.rows) * (pick_ints + 1 + shape.table_columns()) +
                             3 * shape.tokens + shape.runs() + 1;
    if (size > device_.size()) device_.make_room(std::max(2 * size, least_room));
    host_.assign(size, 0);
    int* next = device_.data();
    const auto take = [&](int count) { return (next += count) - count; };
    picks = reinterpret_cast<Pick*>(take(shape.rows * pick_ints));
    last_tokens = take(shape.rows);
    tokens = {shape.tokens,
              take(shape.tokens),
              take(shape.tokens),
              take(shape.tokens),
              {take(shape.rows * shape.table_columns()), shape.rows, shape.table_columns()},
              shape.context,
              {take(shape.runs() + 1), shape.runs(), std::min(shape.tokens, shape.longest_run())}};
    for (int row = 0; row < shape.rows; ++row) set_pick(row, {});
  }

  int* on_host(const int* on_device) { return host_.data() + (on_device - device_.data()); }
  void set_pick(int row, const Pick& pick) { std::memcpy(&host_[row * pick_ints], &pick, sizeof pick); }

  std::vector<int> host_;
  Buffer<int> device_;
};

}  // namespace microgpt::detail::operators
