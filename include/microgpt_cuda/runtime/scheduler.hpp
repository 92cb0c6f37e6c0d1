// Turns sequences into steps: plan the rows, run them, take the tokens. It knows no kernel and no thread.
#pragma once

#include <algorithm>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iterator>
#include <mutex>
#include <utility>
#include <vector>

#include "microgpt_cuda/runtime/admission.hpp"

namespace microgpt::detail {

using Lock = std::unique_lock<std::mutex>;

class Scheduler {
 public:
  Scheduler(Backend& backend, const Capacity& capacity)
      : backend_(backend),
        chunk_tokens_(at_most(capacity.chunk_tokens, backend.traits.chunk_tokens)),
        pages_(backend, budget(backend, capacity)),
        admission_(pages_, capacity.running) {}

  Pages& pages() { return pages_; }
  const std::vector<Sequence*>& sequences() const { return admission_.sequences(); }

  Usage usage() const {
    const auto positions = [](std::int64_t pages) {
      return static_cast<int>(std::min<std::int64_t>(pages * page_size, INT_MAX));
    };
    Usage usage{0, 0, positions(pages_.held()), positions(pages_.idle()), positions(pages_.most())};
    for (const Sequence* sequence : sequences()) ++(sequence->running ? usage.running : usage.waiting);
    return usage;
  }

  /// `sequence` must last until it is retired.
  void add(Sequence& sequence) {
    sequence.last_step = step_;
    admission_.add(sequence);
    replan();
  }

  /// Ends the run soon, because a sequence has come, is done, or was changed by its caller.
  void replan() { stale_ = true; }

  /// Makes one step, or waits for the next of a run that is under way. False if no sequence can go on.
  /// `lock` guards the scheduler and its sequences, and is let go while the backend or a mask works.
  bool advance(Lock& lock) {
    if (steps_left_ == 0) {
      const std::size_t before = sequences().size();
      plan();
      if (rows_.empty()) return sequences().size() != before;
    }
    const bool stops = std::exchange(stale_, false);
    std::exception_ptr failure;
    bool stepped = false;
    lock.unlock();
    try {
      stepped = run(stops);
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    if (stepped) take_outcomes();
    if (failure) blame(failure);
    steps_left_ = stepped ? steps_left_ - 1 : 0;
    if (steps_left_ == 0) admission_.retire();
    return true;
  }

 private:
  /// A run's pages are set apart before it starts. It gets about this many positions over all its rows...
  static constexpr int positions_ahead = 1024;
  /// ...but enough steps that the pause between two runs costs little.
  static constexpr int fewest_steps_ahead = 64;

  /// 0 asks for `most`.
  static int at_most(int wanted, int most) { return wanted == 0 ? most : std::min(wanted, most); }

  static PageBudget budget(const Backend& backend, const Capacity& capacity) {
    PageBudget pages = backend.traits.pages;
    if (capacity.cache_tokens > 0)
      pages.roomy = pages.most = std::min((capacity.cache_tokens - 1) / page_size + 1, pages.most);
    return pages;
  }

  void plan() {
    admission_.retire();
    admission_.admit();
    admission_.retire();
    rows_.clear();
    planned_.clear();
    choose_rows();
    most_steps_ = rows_.empty() ? 0 : reserve_steps();
    for (std::size_t i = 0; i < rows_.size(); ++i) rows_[i].pages = planned_[i]->pages.data();
    stale_ = false;
  }

  /// Every sequence that decodes gets its row. The prompts share a chunk, and one that was cut short goes
  /// behind the others, so that a long prompt holds up no request for more than one step.
  void choose_rows() {
    candidates_.clear();
    std::copy_if(sequences().begin(), sequences().end(), std::back_inserter(candidates_),
                 [](const Sequence* sequence) { return sequence->running && !sequence->paused(); });
    const auto waited_longer = [](const Sequence* a, const Sequence* b) {
      return a->last_step < b->last_step;
    };
    if (!std::is_sorted(candidates_.begin(), candidates_.end(), waited_longer))
      std::stable_sort(candidates_.begin(), candidates_.end(), waited_longer);
    const auto suspect = std::find_if(candidates_.begin(), candidates_.end(),
                                      [](const Sequence* sequence) { return sequence->suspect; });
    alone_ = suspect != candidates_.end();
    if (alone_) candidates_ = {*suspect};

    int room = chunk_tokens_;
    std::size_t spare_rows = alone_ ? 0 : max_rows - candidates_.size();
    for (Sequence* sequence : candidates_) {
      const Row row = sequence->next_row(std::max(room, 1));
      if (room == 0 && !row.decodes) continue;
      if (!row.decodes) room -= row.count;
      add_row(*sequence, row);
      if (row.draws && sequence->drawn() == 0 && sequence->group.one_prompt)
        add_followers(*sequence, spare_rows);
    }
  }

  void add_row(Sequence& sequence, const Row& row) {
    rows_.push_back(row);
    planned_.push_back(&sequence);
    sequence.last_step = step_ + 1;
  }

  void add_followers(const Sequence& leader, std::size_t& spare_rows) {
    for (Sequence* sequence : sequences()) {
      if (spare_rows == 0 || !Admission::can_follow(*sequence, leader)) continue;
      rows_.back().decodes = false;
      add_row(*sequence, sequence->following_row());
      --spare_rows;
    }
  }

  /// How many steps the backend may make by itself. Every row gets the pages for them.
  int reserve_steps() {
    const auto rows = static_cast<int>(rows_.size());
    int steps = std::min(backend_.traits.most_steps, std::max(positions_ahead / rows, fewest_steps_ahead));
    for (int i = 0; i < rows; ++i) {
      if (alone_ || !rows_[i].decodes || !rows_[i].draws || !can_run_on(*planned_[i])) return 1;
      steps = std::min(steps, planned_[i]->ending->tokens_left());
    }
    for (Sequence* sequence : planned_) {
      if (steps == 1 || pages_.extend_ahead(sequence->pages, sequence->cached, sequence->cached + steps))
        continue;
      steps = std::min(steps, page_size);  // which is worth one idle page
      if (pages_.extend(sequence->pages, sequence->cached, sequence->cached + steps)) continue;
      steps = static_cast<int>(sequence->pages.size()) * page_size - sequence->cached;
    }
    return steps;
  }

  bool can_run_on(const Sequence& sequence) const {
    return !sequence.is_masked() || (backend_.traits.steered_rows > 0 && sequence.guide->lasts());
  }

  /// Without the lock. False if there is no step to take.
  bool run(bool stops) {
    outcomes_.assign(rows_.size(), {});
    if (steps_left_ == 0) {
      steer_first_pass();
      steps_left_ = backend_.start(rows_, most_steps_);
    } else {
      if (stops) backend_.stop();
      steer_next_pass();
    }
    return backend_.next(outcomes_);
  }

  void steer_first_pass() {
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      Sequence& sequence = *planned_[i];
      if (!rows_[i].draws || !sequence.is_masked()) continue;
      sequence.guide->start_run();
      look_ahead(sequence);
      rows_[i].steer = &sequence.guide->steer();
    }
  }

  /// The backend is at work on that pass already, and drops it if its masks do not come.
  void steer_next_pass() try {
    bool is_new = false;
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      Sequence& sequence = *planned_[i];
      if (rows_[i].steer == nullptr) continue;
      if (sequence.finished || sequence.guide->is_steered()) return;
      look_ahead(sequence);
      is_new = true;
    }
    if (is_new) backend_.steer();
  } catch (...) {
    backend_.stop();
    backend_.next(outcomes_);
    throw;
  }

  void look_ahead(Sequence& sequence) {
    const int room = rows_.size() == 1 && most_steps_ > 1 ? backend_.traits.steered_rows - 1 : 0;
    masking_ = &sequence;
    sequence.guide->look_ahead(std::min(room, sequence.group.options.draft.value_or(room)));
    masking_ = nullptr;
  }

  void take_outcomes() {
    ++step_;
    const Sequence* leader = nullptr;
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      Sequence& sequence = *planned_[i];
      if (sequence.finished) continue;  // the run went on before it heard of that
      if (rows_[i].count > 0) {
        take_fed(sequence, rows_[i], outcomes_[i]);
        leader = &sequence;
      } else if (leader != nullptr) {
        follow(sequence, *leader);
      }
      if (!sequence.has_decoded) sequence.ran_on = &backend_.info();
      sequence.has_decoded = sequence.has_decoded || rows_[i].decodes;
      sequence.suspect = false;
      if (rows_[i].draws) take_token(sequence, outcomes_[i]);
      if (!sequence.ending) sequence.finished = sequence.cached == sequence.to_feed;
      if (sequence.finished) replan();
    }
  }

  void take_fed(Sequence& sequence, const Row& row, Outcome& outcome) {
    sequence.cached += row.count;
    sequence.most_cached = std::max(sequence.most_cached, sequence.cached);
    std::move(outcome.scored.begin(), outcome.scored.end(), std::back_inserter(sequence.prompt_logprobs));
    if (!row.decodes && (!row.draws || outcome.token != no_token)) admission_.publish(sequence);
  }

  void follow(Sequence& sequence, const Sequence& leader) {
    sequence.pages = pages_.fork(leader.pages, leader.cached);
    sequence.cached = leader.cached;
    sequence.reused = leader.reused;
    sequence.prompt_logprobs = leader.prompt_logprobs;
  }

  static void take_token(Sequence& sequence, Outcome& outcome) {
    if (outcome.guessed) sequence.guessed.push_back(sequence.drawn());
    sequence.ids.push_back(outcome.token);
    ++sequence.to_feed;
    if (sequence.guide) sequence.guide->add(outcome.token);
    if (outcome.logprobs) sequence.logprobs.push_back(std::move(*outcome.logprobs));
    sequence.finished = outcome.token == no_token || sequence.ending->add(outcome.token);
  }

  /// A mask's exception is its own sequence's. The backend's could be any row's, so each tries again alone.
  void blame(const std::exception_ptr& failure) {
    Sequence* culprit = std::exchange(masking_, nullptr);
    if (culprit == nullptr && planned_.size() == 1) culprit = planned_[0];
    if (culprit == nullptr) {
      for (Sequence* sequence : planned_) sequence->suspect = true;
    } else if (!culprit->finished) {
      culprit->failure = failure;
      culprit->finished = true;
    }
  }

  Backend& backend_;
  int chunk_tokens_;
  Pages pages_;
  Admission admission_;
  std::uint64_t step_ = 0;  // how many have been made
  bool stale_ = false;

  // The run. Only the thread in `advance` touches these.
  std::vector<Sequence*> candidates_;
  std::vector<Row> rows_;
  std::vector<Sequence*> planned_;  // each row's
  std::vector<Outcome> outcomes_;
  bool alone_ = false;
  int most_steps_ = 0;
  int steps_left_ = 0;
  Sequence* masking_ = nullptr;  // whose masks are being made
};

}  // namespace microgpt::detail
