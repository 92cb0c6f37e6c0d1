// Which sequences run, and which wait for a place or for pages. The earlier a sequence came, the stronger its
// claim, so the oldest always gets on and all finish in the end.
#pragma once

#include <algorithm>
#include <exception>
#include <vector>

#include "microgpt_cuda/runtime/sequence.hpp"

namespace microgpt::detail {

class Admission {
 public:
  Admission(Pages& pages, int most_running) : pages_(pages), most_running_(most_running) {}

  /// In the order that they came.
  const std::vector<Sequence*>& sequences() const { return sequences_; }

  void add(Sequence& sequence) { sequences_.push_back(&sequence); }

  /// Gives each running sequence pages for the tokens that it has yet to feed, and then starts those that
  /// fit.
  void admit() {
    for (Sequence* sequence : sequences_) {
      if (sequence->running) pages_.truncate(sequence->pages, sequence->to_feed);  // what a run left unused
    }
    for (Sequence* sequence : sequences_) {
      if (sequence->running) find_pages(*sequence);
    }
    const Sequence* previous = nullptr;
    for (Sequence* sequence : sequences_) {
      if (may_start(*sequence, previous) && !make_room_and_start(*sequence)) return;
      previous = sequence;
    }
  }

  /// Takes a sequence's pages and its place. When it starts again, it feeds all its tokens as a prompt.
  void set_aside(Sequence& sequence) {
    publish(sequence);
    pages_.truncate(sequence.pages, 0);
    sequence.cached = 0;
    set_running(sequence, false);
  }

  void publish(const Sequence& sequence) {
    const bool sound = !sequence.failure && sequence.ids.back() != no_token;
    if (sequence.group.options.reuse_prefix && sound)
      pages_.publish(sequence.pages, sequence.ids.data(), sequence.cached);
  }

  /// Lets go of those that are finished or cancelled.
  void retire() {
    const auto leaves = [&](Sequence* sequence) {
      if (!sequence->finished && !sequence->cancelled) return false;
      set_aside(*sequence);
      return sequence->finished = sequence->retired = true;
    };
    sequences_.erase(std::remove_if(sequences_.begin(), sequences_.end(), leaves), sequences_.end());
  }

  /// Whether `sequence` can take its first token from the pass that `leader` has yet to finish.
  static bool can_follow(const Sequence& sequence, const Sequence& leader) {
    return &sequence.group == &leader.group && sequence.group.one_prompt && sequence.drawn() == 0 &&
           leader.drawn() == 0 && !sequence.running && !sequence.finished && !leader.finished;
  }

 private:
  static bool may_start(const Sequence& sequence, const Sequence* previous) {
    return !sequence.running && !sequence.finished && !sequence.paused() &&
           sequence.group.running < sequence.group.options.streams &&
           (previous == nullptr || !can_follow(sequence, *previous));
  }

  void set_running(Sequence& sequence, bool running) {
    const int change = (running ? 1 : 0) - (sequence.running ? 1 : 0);
    running_ += change;
    sequence.group.running += change;
    sequence.running = running;
  }

  /// So that no request waits for another's caller. False if none was running.
  bool set_paused_aside() {
    const int before = running_;
    for (Sequence* sequence : sequences_) {
      if (sequence->running && sequence->paused()) set_aside(*sequence);
    }
    return running_ < before;
  }

  /// As `start`, but it may take the place and the pages of those that are paused.
  bool make_room_and_start(Sequence& sequence) {
    return start(sequence) || (set_paused_aside() && start(sequence));
  }

  /// False if it must wait for a place or for pages.
  bool start(Sequence& sequence) {
    if (running_ == most_running_) return false;
    set_running(sequence, true);
    if (sequence.cached == 0 && sequence.group.options.reuse_prefix)
      sequence.cached = pages_.reuse(sequence.pages, sequence.ids.data(), sequence.first_wanted());
    find_pages(sequence);
    if (sequence.drawn() == 0) sequence.reused = sequence.cached;
    return sequence.running || sequence.finished;
  }

  /// Sets later sequences aside until there are enough, and then this one.
  void find_pages(Sequence& sequence) try {
    while (!pages_.extend(sequence.pages, sequence.cached, sequence.to_feed)) {
      Sequence& victim = weakest_holder(sequence);
      const bool any_other_runs = running_ > 1;
      set_aside(victim);
      if (&victim != &sequence) continue;
      if (any_other_runs || pages_.held() > 0) return;
      pages_.start_over(sequence.to_feed, sequence.final_length());
      set_running(sequence, true);
    }
  } catch (...) {
    sequence.failure = std::current_exception();
    sequence.finished = true;
    set_aside(sequence);
  }

  /// The last that holds pages, or `claimant` if none after it does.
  Sequence& weakest_holder(const Sequence& claimant) const {
    return **std::find_if(sequences_.rbegin(), sequences_.rend(), [&](const Sequence* sequence) {
      return sequence == &claimant || !sequence->pages.empty();
    });
  }

  Pages& pages_;
  int most_running_;
  int running_ = 0;
  std::vector<Sequence*> sequences_;
};

}  // namespace microgpt::detail
