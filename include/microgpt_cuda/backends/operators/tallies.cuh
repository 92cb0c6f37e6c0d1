// A Tally for every token of every row that has a bias, a mask or a penalty. They are made anew from short
// lists at the start of a run, so nothing of one request is ever left for another.
#pragma once

#include <cstddef>
#include <cstring>
#include <vector>

#include "microgpt_cuda/block/threads.cuh"
#include "microgpt_cuda/core/launch.cuh"
#include "microgpt_cuda/core/resources.cuh"
#include "microgpt_cuda/runtime/backend.hpp"

namespace microgpt::detail::operators {

/// Where one row's lists start and end, among all the lists' words.
struct TallyLists {
  int row;
  int prompt, drawn, biases, mask, end;  ///< a bias is an id and a float's bits; a mask may be empty
};

/// A block takes this many tokens of one row.
inline constexpr int tally_slice = 8192;

/// `words` starts with the rows' TallyLists.
template <class = void>
__global__ void tally_kernel(MatrixView<Tally> tallies, const int* words, int slices) {
  const TallyLists lists = reinterpret_cast<const TallyLists*>(words)[blockIdx.x / slices];
  const int first = static_cast<int>(blockIdx.x) % slices * tally_slice;
  const int end = min(first + tally_slice, tallies.columns);
  Tally* row = tallies.row(lists.row);
  const auto allowed = [&](int token) {
    return lists.mask == lists.end || (words[lists.mask + token / 32] >> token % 32 & 1) != 0;
  };
  const auto for_each_listed = [&](int from, int to, int step, auto use) {
    __syncthreads();
    for (int i = from + step * block::thread(); i < to; i += step * block::threads()) {
      if (words[i] >= first && words[i] < end) use(words[i], i);
    }
  };
  for (int token = first + block::thread(); token < end; token += block::threads())
    row[token] = {allowed(token) ? 0 : -infinity, 0};
  for_each_listed(lists.prompt, lists.drawn, 1,
                  [&](int token, int /*i*/) { row[token].uses = Tally::in_prompt; });
  for_each_listed(lists.drawn, lists.biases, 1,
                  [&](int token, int /*i*/) { atomicAdd(&row[token].uses, Tally::drawn); });
  for_each_listed(lists.biases, lists.mask, 2,
                  [&](int token, int i) { row[token].bias += __int_as_float(words[i + 1]); });
}

class MICROGPT_LOCAL Tallies {
 public:
  explicit Tallies(int vocabulary) : vocabulary_(vocabulary) {}

  /// Enqueues them for `count` rows, of which at least one adjusts its logits.
  void prepare(const Row* rows, int count, cudaStream_t stream) {
    std::vector<TallyLists> lists;
    for (int row = 0; row < count; ++row) {
      if (rows[row].adjusts()) lists.push_back({row, 0, 0, 0, 0, 0});
    }
    host_.resize(lists.size() * sizeof(TallyLists) / sizeof(int));
    for (TallyLists& each : lists) append(each, rows[each.row]);
    std::memcpy(host_.data(), lists.data(), lists.size() * sizeof(TallyLists));

    if (host_.size() > words_.size()) words_.make_room(2 * host_.size());
    copy(words_.data(), host_.data(), host_.size(), stream);
    const int slices = pieces(vocabulary_, tally_slice);
    launch(tally_kernel<>, {static_cast<int>(lists.size()) * slices, 256, 0, stream}, view(), words_.data(),
           slices);
  }

  void reserve(int rows) { tallies_.make_room(static_cast<std::size_t>(rows) * vocabulary_); }

  MatrixView<Tally> view() const {
    return {tallies_.data(), static_cast<int>(tallies_.size() / vocabulary_), vocabulary_};
  }

 private:
  void append(TallyLists& lists, const Row& row) {
    const auto here = [&] { return static_cast<int>(host_.size()); };
    lists.prompt = here();
    lists.drawn = here() + row.prompt_length;
    host_.insert(host_.end(), row.ids, row.ids + row.end());
    lists.biases = here();
    for (const auto& [token, bias] : row.options->logit_bias)
      host_.insert(host_.end(), {token, bit_cast<int>(bias)});
    lists.mask = here();
    if (const TokenMask* mask = row.mask())
      host_.insert(host_.end(), mask->words(), mask->words() + pieces(vocabulary_, 32));
    lists.end = here();
  }

  int vocabulary_;
  std::vector<int> host_;
  Buffer<int> words_;
  Buffer<Tally> tallies_;
};

}  // namespace microgpt::detail::operators
