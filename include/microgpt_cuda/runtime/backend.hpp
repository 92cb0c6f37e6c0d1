// What the scheduler needs of whatever runs the model: memory for pages, and steps of rows.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "microgpt_cuda/core/matrix_view.hpp"
#include "microgpt_cuda/runtime/info.hpp"
#include "microgpt_cuda/runtime/logprobs.hpp"
#include "microgpt_cuda/runtime/options.hpp"
#include "microgpt_cuda/runtime/pages.hpp"

namespace microgpt::detail {

/// The most rows in a step: one for each sample in flight, and some that share a prompt's pass.
inline constexpr int max_rows = Capacity::max_running * 3 / 2;

/// What one pass of the model may draw for a sequence.
struct Steer {
  std::vector<TokenMask> masks;  ///< after its last token, and then after each of the pass's guesses
  /// If the pass keeps all its guesses and then draws the first of these, the others are the next pass's
  /// guesses.
  std::vector<int> expected;
};

/// Some consecutive tokens of one sequence.
struct Row {
  const int* ids = nullptr;  ///< the whole sequence, from position 0
  int prompt_length = 0;     ///< the ids after these were drawn
  int position = 0;          ///< of the first token to feed. The KV cache holds all before it
  /// One to decode, and many for a prompt. A row of none draws from the logits of the row before it.
  int count = 0;
  const int* pages = nullptr;  ///< the page for each `page_size` positions, as far as the run can reach
  bool decodes = false;        ///< whether it is one token after a KV cache that was kept, and no prompt
  const Options* options = nullptr;

  bool draws = false;  ///< whether it wants the token that follows its last
  std::uint64_t sample = 0;
  const Steer* steer = nullptr;
  int scored = 0;                 ///< how many of its tokens want the log-probability of the id after them
  MatrixView<float> logits = {};  ///< gets those of its last `logits.rows` tokens
  bool logits_on_device = false;  ///< whether that is the backend's own kind of memory

  int end() const { return position + count; }
  Draw draw() const { return {sample, end() - 1}; }
  const TokenMask* mask() const { return steer != nullptr ? &steer->masks.front() : nullptr; }

  /// Whether it draws from anything but the model's own logits.
  bool adjusts() const { return draws && (steer != nullptr || adjusts_logits(*options)); }
};

/// What one step made of one row.
struct Outcome {
  int token = no_token;
  std::optional<TokenLogprobs> logprobs = {};  ///< of that token, if the row's options ask
  std::vector<TokenLogprobs> scored = {};
  bool guessed = false;  ///< whether the token came out of the same pass as the one before it
};

/// Runs steps, and nothing else. A run is `start`, and then `next` for each of its steps. One thread calls it
/// at a time, except as stated. After an exception the run is over.
class Backend : public PageStore {
 public:
  struct Traits {
    int chunk_tokens = 1;  ///< the most prompt tokens in a step
    int most_steps = 1;    ///< in a run
    int streams = 1;       ///< how many of one call's samples are best run at once
    PageBudget pages = {};
    int steered_rows = 0;  ///< the most in a pass of one sequence, if it takes masks during a run
  };

  /// Starts a step of `rows`. They last for the run, and their ids until its first `next` returns. If all
  /// rows decode and draw, it may go on feeding each its own token. Returns the most steps that it will make,
  /// from 1 to `most_steps`.
  ///
  /// For one such row alone, a pass may also feed guesses and so make the tokens of several steps, which
  /// `next` still gives one at a time. No guess lies past position `position + most_steps - 1`.
  virtual int start(const std::vector<Row>& rows, int most_steps) = 0;

  /// Waits for the run's next step, and fills in an outcome for each row. False if the run has ended early.
  virtual bool next(std::vector<Outcome>& outcomes) = 0;

  /// With `Traits::steered_rows`: the rows' `Steer`s are now those of the run's next pass, which waits for
  /// this. It must feed the guesses that they call for. After `stop`, it may be left out.
  virtual void steer() {}

  /// Asks the run to end soon. Steps that are under way still come through `next`.
  virtual void stop() {}

  /// What makes the last run, or before any what would decode one row. It lasts as long as the backend.
  virtual const DriverInfo& info() = 0;

  /// Throws an ArgumentError unless a caller's `buffer` is the backend's own kind of memory. Any thread may
  /// call this and `write`, at any time.
  virtual void accept_buffer(const void* /*buffer*/, const char* /*name*/) const {}

  /// Copies ids from the host to such memory.
  virtual void write(int* to, const int* from, int count) const { std::copy_n(from, count, to); }

  Traits traits;
};

}  // namespace microgpt::detail
