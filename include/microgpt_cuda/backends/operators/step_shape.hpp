// All that a step's launches depend on. Sizes are rounded up, so that a few graphs serve every step.
#pragma once

#include <algorithm>
#include <tuple>
#include <vector>

#include "microgpt_cuda/runtime/backend.hpp"

namespace microgpt::detail::operators {

struct StepShape {
  static constexpr int shortest_context = 256;

  int tokens = 0;
  int rows = 0;
  int context = 0;        ///< above every position
  bool has_runs = false;  ///< whether any row has several tokens
  bool gathers = false;   ///< whether any row's last token is not at the row's own index
  bool draws = false;
  bool adjusts = false;

  static StepShape of(const std::vector<Row>& step, int model_context) {
    StepShape shape;
    shape.context = shortest_context;
    for (const Row& row : step) {
      shape.tokens += row.count;
      while (shape.context < row.end()) shape.context *= 2;
      shape.has_runs = shape.has_runs || row.count > 1;
      shape.gathers = shape.gathers || row.count != 1;
      shape.draws = shape.draws || row.draws;
      shape.adjusts = shape.adjusts || row.adjusts();
    }
    shape.tokens = rounded(shape.has_runs ? std::max(shape.tokens, 8) : shape.tokens);
    shape.rows = rounded(static_cast<int>(step.size()));
    shape.context = std::min(shape.context, model_context);
    return shape;
  }

  /// 1, 2, 4, 8, 16, 32, 48, 64, 96, 128, and so on to 512, and then the multiples of 128.
  static int rounded(int count) {
    int power = 1;
    while (power < count) power *= 2;
    return power <= 32 ? power : round_up(count, std::min(power / 4, 128));
  }

  /// Prompts are cut into runs of this many tokens, which is what a block of flash attention takes.
  int longest_run() const { return context > shortest_context ? 128 : 64; }
  int runs() const { return has_runs ? std::min(tokens, tokens / longest_run() + rows) : 0; }
  int table_columns() const { return pieces(context, page_size); }

  bool operator<(const StepShape& other) const { return members() < other.members(); }

 private:
  std::tuple<int, int, int, bool, bool, bool, bool> members() const {
    return {tokens, rows, context, has_runs, gathers, draws, adjusts};
  }
};

}  // namespace microgpt::detail::operators
