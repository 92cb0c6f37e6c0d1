// What rows want of each of their tokens: its logits, or the log-probability of the id after it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "microgpt_cuda/backends/operators/forward.cuh"
#include "microgpt_cuda/backends/operators/reporter.cuh"
#include "microgpt_cuda/runtime/backend.hpp"

namespace microgpt::detail::operators {

template <class T>
class MICROGPT_LOCAL TokenOutputs {
 public:
  TokenOutputs(Forward<T>& forward, int vocabulary) : forward_(forward), vocabulary_(vocabulary) {}

  /// After the pass over `rows`.
  void enqueue(const std::vector<Row>& rows, cudaStream_t stream) {
    enqueue_logits(rows, stream);
    enqueue_scores(rows, stream);
  }

  /// Once the stream has got there.
  void read(const std::vector<Row>& rows, std::vector<Outcome>& outcomes) const {
    int token = 0;
    for (std::size_t index = 0; index < rows.size(); token += rows[index++].count) {
      for (int i = 0; i < rows[index].scored; ++i)
        outcomes[index].scored.push_back(
            reporter_.read(token + i, rows[index].options->logprobs.value_or(0)));
    }
  }

 private:
  /// Rows whose logits follow one another, in the pass and in GPU memory, share one product.
  void enqueue_logits(const std::vector<Row>& rows, cudaStream_t stream) {
    int end = 0;
    for (auto row = rows.begin(); row != rows.end(); ++row) {
      MatrixView<float> out = row->logits;
      end += row->count;
      const auto follows = [&](const Row& next) {
        return next.logits_on_device && next.logits.data == out.row(out.rows) &&
               next.logits.stride == out.stride && next.logits.rows == next.count;
      };
      for (; row->logits_on_device && row + 1 != rows.end() && follows(row[1]); ++row) {
        out.rows += row[1].count;
        end += row[1].count;
      }
      const int begin = end - out.rows;
      if (row->logits_on_device) {
        forward_.head(out, begin, stream);
      } else {
        for_each_logits(begin, end, stream, [&](int first, MatrixView<float> some) {
          copy_rows(out.row(first - begin), out.stride, some, stream);
        });
      }
    }
  }

  /// All the tokens from the first that is scored to the last, as one product is quicker than many.
  void enqueue_scores(const std::vector<Row>& rows, cudaStream_t stream) {
    int token = 0;
    int begin = -1;
    int top = 0;
    targets_.clear();
    for (auto row = rows.begin(); row != rows.end(); token += row++->count) {
      if (row->scored == 0) continue;
      if (begin < 0) begin = token;
      top = std::max(top, row->options->logprobs.value_or(0));
      targets_.resize(token);
      targets_.insert(targets_.end(), row->ids + row->position + 1,
                      row->ids + row->position + 1 + row->scored);
    }
    if (begin < 0) return;
    const auto end = static_cast<int>(targets_.size());
    reporter_.reserve(StepShape::rounded(end));
    device_targets_.make_room(StepShape::rounded(end));
    copy(device_targets_.data(), targets_.data(), end, stream);
    for_each_logits(begin, end, stream, [&](int first, MatrixView<float> some) {
      reporter_.enqueue(first, some, device_targets_.data() + first, top, stream);
    });
  }

  /// Calls `use(first, logits)` for a few hundred tokens at a time, which bounds the memory.
  template <class Use>
  void for_each_logits(int begin, int end, cudaStream_t stream, Use use) {
    constexpr int most_rows = 256;
    logits_.make_room(static_cast<std::size_t>(std::min(most_rows, end - begin)) * padded(vocabulary_));
    for (int first = begin; first < end; first += most_rows) {
      const MatrixView<float> some{logits_.data(), std::min(most_rows, end - first), vocabulary_,
                                   padded(vocabulary_)};
      forward_.head(some, first, stream);
      use(first, some);
    }
  }

  Forward<T>& forward_;
  int vocabulary_;
  Buffer<float> logits_;
  std::vector<int> targets_;
  Buffer<int> device_targets_;
  Reporter reporter_;
};

}  // namespace microgpt::detail::operators
