// The scheduler and the pages on one thread, against a scripted backend.
#include "microgpt_cuda/runtime/scheduler.hpp"

#include <list>

#include "support/checks.hpp"
#include "support/scripted_backend.hpp"

using namespace microgpt;
using detail::Row;
using detail::Sequence;
using Ids = std::vector<int>;

namespace {

/// A scheduler that a test steps by hand.
struct Bench {
  explicit Bench(const Capacity& capacity = {}) : scheduler(backend, capacity) {}

  /// Returns the first of its samples.
  Sequence& add(const Ids& prompt, Options options) {
    if (options.streams == 0) options.streams = Capacity::max_running;
    detail::Group& group =
        groups.emplace_back(detail::Group{options, {options.max_tokens.value_or(1), 200}, true});
    for (std::uint64_t sample = 0; sample < options.samples; ++sample)
      scheduler.add(sequences.emplace_back(group, prompt, model, sample));
    return *std::prev(sequences.end(), static_cast<int>(options.samples));
  }

  bool step() { return scheduler.advance(lock); }

  void finish() {
    while (step()) continue;
    REQUIRE(scheduler.sequences().empty());
    CHECK(scheduler.pages().held() == 0);
  }

  Model model = test::scripted_model();
  test::Script script;
  test::ScriptedBackend backend{script};
  std::mutex mutex;
  detail::Lock lock{mutex};
  detail::Scheduler scheduler;
  std::list<detail::Group> groups;
  std::list<Sequence> sequences;
};

Ids drawn(const Sequence& sequence) {
  return {sequence.ids.begin() + sequence.prompt_length, sequence.ids.end()};
}

Ids alone(const Sequence& sequence) {
  return test::scripted_sample({sequence.ids.begin(), sequence.ids.begin() + sequence.prompt_length},
                               sequence.group.options, sequence.number);
}

/// With a seed for which `prompt`'s first sample draws no end token.
Options endless(const Ids& prompt, int max_tokens) {
  Options options{1, 0, max_tokens, {}};
  while (test::scripted_sample(prompt, options, 0).back() == 49) ++options.sampling.seed;
  return options;
}

Options reusing(int max_tokens = 1) {
  Options options{1, 0, max_tokens, {}};
  options.reuse_prefix = true;
  return options;
}

}  // namespace

TEST_CASE("with random arrivals, cancels and too small a cache, each sample equals its run alone") {
  for (unsigned seed = 0; seed < 60; ++seed) {
    CAPTURE(seed);
    std::mt19937 generator(seed);
    const auto below = [&](int end) { return static_cast<int>(generator() % end); };
    const bool limit_is_stated = seed % 2 == 0;
    Bench bench({1 + below(12), 0, limit_is_stated ? 112 + below(200) : 0, 1 + below(40)});
    bench.script.ends_runs_early = seed % 3 == 0;
    if (!limit_is_stated) bench.script.memory_pages = 7 + below(30);
    for (int arrival = 0; arrival < 40; ++arrival) {
      Options options{1U + below(2) * below(6), 0, 1 + below(50), {1, 0, 1, generator()}, below(3)};
      options.reuse_prefix = below(3) > 0;
      bench.add(test::related_prompt(generator, 60), options);
      if (below(5) == 0) {
        std::next(bench.sequences.begin(), below(static_cast<int>(bench.sequences.size())))->cancelled = true;
        bench.scheduler.replan();
      }
      for (int steps = below(30); steps > 0; --steps) bench.step();
    }
    bench.finish();
    int wrong = 0;
    for (const Sequence& sequence : bench.sequences) {
      Ids expected = alone(sequence);
      if (sequence.cancelled) expected.resize(std::min<std::size_t>(expected.size(), sequence.drawn()));
      wrong += sequence.retired && !sequence.failure && drawn(sequence) == expected ? 0 : 1;
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("a lone sample decodes in one run, and an arrival ends that after the step under way") {
  Bench bench;
  const Ids prompt{1, 2, 3};
  bench.add(prompt, endless(prompt, 40));
  bench.finish();
  CHECK(bench.script.runs == 2);

  const Sequence& first = bench.add(prompt, endless(prompt, 40));
  while (first.drawn() < 10) bench.step();
  const Sequence& late = bench.add({4}, endless({4}, 20));
  while (late.drawn() == 0) bench.step();
  CHECK(first.drawn() == 12);
  bench.finish();
  CHECK(late.drawn() == 20);
  CHECK(drawn(first) == alone(first));
}

TEST_CASE("a long prompt holds up neither a sample nor a later prompt for more than a chunk") {
  Bench bench({256, 0, 0, 8});
  const Sequence& decoding = bench.add({1}, endless({1}, 60));
  bench.step();
  Sequence& long_one = bench.add(Ids(150, 2), {});
  bench.step();
  bench.step();
  CHECK(long_one.cached == 16);
  CHECK(decoding.drawn() == 3);

  const Sequence& short_one = bench.add({3, 4}, {});
  bench.step();
  bench.step();
  CHECK(short_one.finished);

  long_one.cancelled = true;
  bench.step();
  CHECK((long_one.retired && long_one.most_cached < 40));
  bench.finish();
}

TEST_CASE("prompts share a pass, and no more than 256 samples are in flight") {
  Bench bench;
  std::size_t most_rows = 0;
  bench.script.on_start = [&](const std::vector<Row>& rows) { most_rows = std::max(most_rows, rows.size()); };
  for (int i = 0; i < 8; ++i) bench.add(Ids(4, i), {});
  bench.finish();
  CHECK(bench.script.steps == 1);
  for (int i = 0; i < 300; ++i) bench.add({i % 49}, endless({i % 49}, 15));
  bench.finish();
  CHECK(most_rows == 256);
}

TEST_CASE("samples of one prompt share its pass and its pages") {
  Bench bench;
  const Sequence& first = bench.add(Ids(100, 5), {20, 0, 2, {}, GENERATE(1, 20)});
  while (first.drawn() == 0) bench.step();
  CHECK(bench.script.fed == 100);
  CHECK(bench.scheduler.pages().held() == 7);
  bench.finish();
  CHECK(bench.script.fed <= 120);
  for (const Sequence& sequence : bench.sequences) CHECK(drawn(sequence) == alone(sequence));
}

TEST_CASE("a prompt reuses all that it shares with an earlier one but its last token, if both ask") {
  Bench bench;
  Ids prompt(40);
  for (int i = 0; i < 40; ++i) prompt[i] = i;
  const auto reused = [&](const Ids& ids, const Options& options) {
    const int before = bench.script.fed;
    const Sequence& sequence = bench.add(ids, options);
    bench.finish();
    CHECK(drawn(sequence) == alone(sequence));
    CHECK(bench.script.fed - before == static_cast<int>(ids.size()) - sequence.reused);
    return sequence.reused;
  };
  CHECK(reused(prompt, {1, 0, 1, {}}) == 0);
  CHECK(reused(prompt, reusing()) == 0);
  CHECK(reused(prompt, reusing()) == 39);
  CHECK(reused({0, 1}, reusing()) == 1);
  CHECK(reused(prompt, {1, 0, 1, {}}) == 0);
  for (const int changed : {35, 32, 31, 17, 0}) {
    Ids edited = prompt;
    edited[changed] = 48;
    CHECK(reused(edited, reusing()) == changed);
  }
  prompt.push_back(7);
  CHECK(reused(prompt, reusing()) == 40);
  CHECK(reused({prompt.begin() + 16, prompt.end()}, reusing()) == 0);  // the same page after another prefix
}

TEST_CASE("a full cache forgets the prefix that has gone unused longest") {
  Bench bench({256, 0, 5 * 16, 0});
  const auto reused = [&](int id) {
    const Sequence& sequence = bench.add(Ids(32, id), reusing());
    bench.finish();
    return sequence.reused;
  };
  for (const int id : {1, 2}) CHECK(reused(id) == 0);
  CHECK(reused(1) == 31);
  CHECK(reused(3) == 0);
  CHECK(reused(1) == 31);
  CHECK(reused(2) < 31);
  CHECK(bench.scheduler.pages().size() == 5);
}

TEST_CASE("a step that throws fails the request that caused it, and no other") {
  Bench bench;
  bench.script.on_start = [](const std::vector<Row>& rows) {
    for (const Row& row : rows) {
      if (row.ids[0] == 13 && row.position > 3) throw DeviceError("unlucky");
    }
  };
  bench.script.ends_runs_early = true;
  for (const int id : {12, 13, 14}) bench.add({id}, endless({id}, 60));
  bench.finish();
  for (const Sequence& sequence : bench.sequences) {
    CHECK(static_cast<bool>(sequence.failure) == (sequence.ids[0] == 13));
    CHECK((sequence.failure || drawn(sequence) == alone(sequence)));
  }
}

TEST_CASE("a sample that needs all the memory gets it, and one that needs more fails alone") {
  Bench bench;
  bench.script.memory_pages = 8;
  const Sequence& fits = bench.add(Ids(90, 1), endless(Ids(90, 1), 39));
  const Sequence& too_long = bench.add(Ids(129, 2), {});
  const Sequence& later = bench.add({3}, {});
  bench.finish();
  CHECK(drawn(fits) == alone(fits));
  CHECK(drawn(later) == alone(later));
  REQUIRE(too_long.failure);
  CHECK_THROWS_AS(std::rethrow_exception(too_long.failure), DeviceError);
}

TEST_CASE("a sample whose limit is beyond memory runs as long as its tokens fit") {
  Bench bench;
  bench.script.memory_pages = 6;
  Options options{1, 0, 130, {}};
  while (test::scripted_sample(Ids(60, 1), options, 0).size() != 30) ++options.sampling.seed;
  const Sequence& sequence = bench.add(Ids(60, 1), options);
  bench.finish();
  CHECK(drawn(sequence) == alone(sequence));
}

TEST_CASE("pages for tokens that are never drawn cost no kept prefix") {
  Bench bench({256, 0, 12 * 16, 0});
  Options brief{1, 0, 180, {}};
  while (test::scripted_sample({2}, brief, 0).size() != 5) ++brief.sampling.seed;
  bench.add(Ids(80, 1), reusing());
  bench.finish();
  bench.add({2}, brief);
  bench.finish();
  const Sequence& again = bench.add(Ids(80, 1), reusing());
  bench.finish();
  CHECK(again.reused == 79);
}

TEST_CASE("the cache grows only a few times on its way to the end of memory") {
  for (int memory = 100; memory < 3000; memory += 97) {
    Bench bench;
    bench.script.memory_pages = memory;
    detail::Pages& pages = bench.scheduler.pages();
    detail::PageTable table;
    int growths = 0;
    for (int end = 16, size = 0; pages.extend(table, end - 16, end); end += 16)
      growths += std::exchange(size, pages.size()) == pages.size() ? 0 : 1;
    CHECK((growths <= 13 && 2 * pages.size() >= memory));
  }
}
