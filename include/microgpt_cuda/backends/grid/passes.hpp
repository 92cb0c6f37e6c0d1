// Which of a step's rows the grid kernel takes, and in how many launches.
#pragma once

#include <cstddef>
#include <vector>

#include "microgpt_cuda/runtime/backend.hpp"

namespace microgpt::detail::grid {

/// Some rows of a step that run together.
struct Pass {
  std::vector<Row> rows;
  std::vector<std::size_t> places;  ///< theirs in the step
  int tokens = 0;

  void add(const Row& row, std::size_t place) {
    rows.push_back(row);
    places.push_back(place);
    tokens += row.count;
  }
};

/// Where a row goes depends on that row alone, and never on its company.
struct Passes {
  Pass on_operators;
  std::vector<Pass> on_kernel;

  Passes() = default;

  /// The kernel takes up to `most_rows` tokens in a pass, and has logits only for a row's last. A piece of a
  /// prompt that has more to come stays with the operators, however short.
  Passes(const std::vector<Row>& rows, int most_rows) {
    const Row* leader = nullptr;
    bool fits = false;
    std::size_t leaders_pass = 0;
    for (std::size_t place = 0; place < rows.size(); ++place) {
      Row row = rows[place];
      const bool follows = row.count == 0;
      if (!follows) {
        leader = &rows[place];
        fits = row.count <= most_rows && row.end() >= row.prompt_length && row.scored == 0 &&
               row.logits.rows <= 1;
      }
      if (!fits) {
        on_operators.add(row, place);
        continue;
      }
      if (follows) {  // it feeds the leader's last token again, once the others are in the cache
        row.position = leader->end() - 1;
        row.count = 1;
        row.pages = leader->pages;
      }
      if (on_kernel.empty() || on_kernel.back().tokens + row.count > most_rows ||
          (follows && on_kernel.size() == leaders_pass))
        on_kernel.emplace_back();
      on_kernel.back().add(row, place);
      if (!follows) leaders_pass = on_kernel.size();
    }
  }

  bool is_one_launch() const { return on_operators.rows.empty() && on_kernel.size() == 1; }
};

}  // namespace microgpt::detail::grid
