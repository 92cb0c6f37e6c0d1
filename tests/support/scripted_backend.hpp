// A backend with no model. Its KV cache holds a hash of the ids so far, and a token depends on every slot
// that its page table leads to, so a page that is lost, stale or written by another sequence changes the
// text.
#pragma once

#include <atomic>
#include <functional>
#include <random>
#include <thread>

#include "common/random_model.hpp"
#include "microgpt_cuda/engine.hpp"

namespace test {

/// Ids 0 to 48 are ordinary, and 49 ends a sample.
inline microgpt::Model scripted_model(int context = 200) {
  return programs::random_model({1, 2, 1, 2, context, 50, 49, 49}, 1);
}

inline std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9E3779B97F4A7C15U + 1;
  return hash ^ hash >> 29;
}

/// What the backend draws after `ids`, worked out with no cache.
inline int scripted_token(const std::vector<int>& ids, std::uint64_t seed, std::uint64_t sample) {
  std::uint64_t prefix = 0;
  std::uint64_t all = 0;
  for (const int id : ids) all = mix(all, prefix = mix(prefix, id));
  return static_cast<int>(mix(mix(all, seed), sample) % 50);
}

/// A sample's new ids, its end token included.
inline std::vector<int> scripted_sample(std::vector<int> ids, const microgpt::Options& options,
                                        std::uint64_t sample) {
  std::vector<int> drawn;
  while (static_cast<int>(drawn.size()) < options.max_tokens.value_or(1) &&
         (drawn.empty() || drawn.back() != 49)) {
    drawn.push_back(scripted_token(ids, options.sampling.seed, sample));
    ids.push_back(drawn.back());
  }
  return drawn;
}

struct Script {
  std::function<void(const std::vector<microgpt::detail::Row>&)> on_start = {};  ///< may throw, or wait
  int memory_pages = 1 << 20;  ///< for the old pages and the new together
  bool ends_runs_early = false;
  std::atomic<int> runs = 0;
  std::atomic<int> steps = 0;
  std::atomic<int> fed = 0;  ///< tokens
};

class ScriptedBackend final : public microgpt::detail::Backend {
  using Row = microgpt::detail::Row;
  static constexpr int page_size = microgpt::detail::page_size;

 public:
  explicit ScriptedBackend(Script& script) : script_(script) {
    traits = {32, 1024, microgpt::Capacity::max_running, {0, 64}};
    info_.driver = "scripted";
  }

  void resize_pages(int count) override {
    if (count > 0 && count + static_cast<int>(slots_.size()) / page_size > script_.memory_pages)
      throw microgpt::DeviceError("the script has no more memory");
    slots_.resize(count * page_size, 0xBAD);
  }

  void copy_page(int from, int to) override {
    for (int i = 0; i < page_size; ++i) slots_.at(to * page_size + i) = slots_.at(from * page_size + i);
  }

  const microgpt::DriverInfo& info() override { return info_; }

  int start(const std::vector<Row>& rows, int most_steps) override {
    if (script_.on_start) script_.on_start(rows);
    ++script_.runs;
    rows_ = rows;
    inputs_.clear();
    for (const Row& row : rows) inputs_.emplace_back(row.ids + row.position, row.ids + row.end());
    return left_ = most_steps;
  }

  bool next(std::vector<microgpt::detail::Outcome>& outcomes) override {
    if (left_-- == 0) return false;
    if (script_.ends_runs_early && generator_() % 8 == 0) left_ = 0;
    ++script_.steps;
    for (std::size_t i = 0; i < rows_.size(); ++i) feed(rows_[i], inputs_[i]);
    std::uint64_t all = 0;
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      Row& row = rows_[i];
      if (row.count > 0) all = attend(row);
      if (row.draws)
        outcomes[i].token = static_cast<int>(mix(mix(all, row.options->sampling.seed), row.sample) % 50);
      inputs_[i] = {outcomes[i].token};
      row.position += row.count;
    }
    return true;
  }

  /// As on a GPU, another step is under way by then.
  void stop() override { left_ = std::min(left_, 1); }

 private:
  std::uint64_t& slot(const Row& row, int position) {
    return slots_.at(row.pages[position / page_size] * page_size + position % page_size);
  }

  void feed(const Row& row, const std::vector<int>& ids) {
    script_.fed += row.count;
    for (int at = row.position; at < row.end(); ++at)
      slot(row, at) = mix(at == 0 ? 0 : slot(row, at - 1), ids[at - row.position]);
  }

  std::uint64_t attend(const Row& row) {
    std::uint64_t all = 0;
    for (int at = 0; at < row.end(); ++at) all = mix(all, slot(row, at));
    return all;
  }

  Script& script_;
  microgpt::DriverInfo info_;
  std::vector<std::uint64_t> slots_;
  std::vector<Row> rows_;
  std::vector<std::vector<int>> inputs_;
  int left_ = 0;
  std::mt19937 generator_{1};
};

inline microgpt::Engine scripted_engine(Script& script, const microgpt::Capacity& capacity = {}) {
  const auto driver = [&](const microgpt::Model& /*model*/, const microgpt::Placement& /*placement*/) {
    return microgpt::detail::driver_of(std::make_unique<ScriptedBackend>(script));
  };
  return {scripted_model(), driver, {}, capacity};
}

/// Prompts that often start alike, and part anywhere in a page.
inline std::vector<int> related_prompt(std::mt19937& generator, int longest, int vocabulary = 49) {
  const auto family = generator() % 3;
  std::vector<int> ids(1 + generator() % longest);
  const std::size_t common = generator() % (2 * ids.size());
  for (std::size_t i = 0; i < ids.size(); ++i)
    ids[i] = static_cast<int>((i < common ? family + 7 * i : generator()) % vocabulary);
  return ids;
}

}  // namespace test
