// Rotary positions for the tokens of a pass. Layers that turn alike share their cosines and sines.
#pragma once

#include <cmath>
#include <cstddef>
#include <vector>

#include "microgpt_cuda/backends/cpu/operations.hpp"

namespace microgpt::detail::cpu {

/// Turns each pair of elements, i and i + pairs, in the first `heads` heads of a row of `x`.
struct RotateRow {
  Matrix& x;
  int heads;
  int head_size;
  const Matrix& turns;  ///< [tokens, 2 x pairs]: each pair's cosine, and then each one's sine

  template <class Set>
  MICROGPT_INLINE void run(int token) const {
    using Lanes = Floats<Set>;
    const int pairs = turns.columns / 2;
    for (int i = 0, left = pairs; left > 0; i += Set::lanes, left -= Set::lanes) {
      const Lanes cosine = Lanes::load(turns.row(token) + i, left);
      const Lanes sine = Lanes::load(turns.row(token) + pairs + i, left);
      for (int head = 0; head < heads; ++head) {
        float* elements = x.row(token) + head * head_size + i;
        const Lanes first = Lanes::load(elements, left);
        const Lanes second = Lanes::load(elements + pairs, left);
        first.multiply_add(cosine, -(second * sine)).store(elements, left);
        second.multiply_add(cosine, first * sine).store(elements + pairs, left);
      }
    }
  }
};

class Rotations {
 public:
  explicit Rotations(const Config& config)
      : heads_(config.heads + config.kv_heads()), head_size_(config.head_size()) {
    for (int layer = 0; layer < config.layers; ++layer) {
      const LayerConfig own = config.layer(layer);
      table_of_layer_.push_back(own.rotary ? table_for(*own.rotary, config) : none);
    }
  }

  /// Finds the angles of the token in `row` of a pass. The rows must come in order, from 0.
  void place(int row, int position) {
    for (Table& table : tables_) {
      const auto pairs = static_cast<int>(table.frequencies.size());
      reshape(table.turns, row + 1, 2 * pairs);
      for (int pair = 0; pair < pairs; ++pair) {
        const float angle = static_cast<float>(position) * table.frequencies[pair];
        table.turns.row(row)[pair] = std::cos(angle) * table.rotary.amplitude;
        table.turns.row(row)[pairs + pair] = std::sin(angle) * table.rotary.amplitude;
      }
    }
  }

  /// Turns the queries and keys in each row of `qkv`, if `layer` has rotary positions.
  void rotate(Matrix& qkv, int layer, const Cores& cores) const {
    if (table_of_layer_[layer] == none) return;
    const Matrix& turns = tables_[table_of_layer_[layer]].turns;
    cores.for_each(qkv.rows, heads_ * turns.columns * cost_of_element,
                   RotateRow{qkv, heads_, head_size_, turns});
  }

 private:
  static constexpr int none = -1;

  struct Table {
    Rotary rotary;
    Vector frequencies;
    Matrix turns = {};
  };

  int table_for(const Rotary& rotary, const Config& config) {
    for (std::size_t index = 0; index < tables_.size(); ++index) {
      if (tables_[index].rotary == rotary) return static_cast<int>(index);
    }
    tables_.push_back({rotary, config.frequencies(rotary)});
    return static_cast<int>(tables_.size()) - 1;
  }

  int heads_;  // of queries and of keys
  int head_size_;
  std::vector<Table> tables_;
  std::vector<int> table_of_layer_;
};

}  // namespace microgpt::detail::cpu
