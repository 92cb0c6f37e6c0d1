// An engine that many threads use at once, against a scripted backend. It runs under ThreadSanitizer too.
#include <future>

#include "support/checks.hpp"
#include "support/scripted_backend.hpp"

using namespace microgpt;
using Ids = std::vector<int>;

namespace {

Ids drawn(const Sample& sample) {
  Ids ids = sample.tokens;
  if (sample.finish == Finish::end) ids.push_back(49);
  return ids;
}

bool is_right(const std::vector<Sample>& samples, const Ids& prompt, const Options& options) {
  return samples.size() == options.samples &&
         std::all_of(samples.begin(), samples.end(), [&](const Sample& sample) {
           Ids expected = test::scripted_sample(prompt, options, sample.number);
           if (sample.finish == Finish::cancelled) expected.resize(sample.tokens.size());
           return drawn(sample) == expected;
         });
}

/// Edits, forks and steps a session at random.
bool converse(Engine& engine, std::mt19937& generator) {
  Session session = engine.session(110);
  session.feed(test::related_prompt(generator, 30));
  for (int turn = 0; turn < 6; ++turn) {
    const Options options{1, generator() % 3, 1 + generator() % 12, {1, 0, 1, generator()}};
    const Ids before = session.tokens();
    Session other = session.fork();
    if (other.step(options.sampling, 7) != test::scripted_token(before, options.sampling.seed, 7))
      return false;
    if (!is_right({session.generate(options)}, before, options)) return false;
    if (generator() % 2 == 0) session.rewind(1 + generator() % session.tokens().size());
    if (generator() % 4 == 0) session.assign(test::related_prompt(generator, 30));
  }
  return true;
}

bool make_one_request(Engine& engine, std::mt19937& generator) {
  const Ids prompt = test::related_prompt(generator, 60);
  Options options{1 + generator() % 3, 0, 1 + generator() % 50, {1, 0, 1, generator()}};
  options.reuse_prefix = generator() % 2 == 0;
  const auto kind = generator() % 6;
  if (kind == 0) return is_right(engine.generate(prompt, options), prompt, options);
  if (kind == 1) return converse(engine, generator);
  Submission submission = engine.submit(prompt, options);
  if (kind == 2) return submission.next() && engine.info().driver == "scripted";  // and is dropped
  std::future<void> cancelling;
  if (kind == 3) cancelling = std::async(std::launch::async, [&] { submission.cancel(); });
  return is_right(submission.wait(), prompt, options);
}

/// While it is shut, the backend waits at the start of a run.
struct Gate {
  explicit Gate(test::Script& script) {
    script.on_start = [opened = opening.get_future().share()](const auto& /*rows*/) { opened.wait(); };
  }
  void open() { opening.set_value(); }

  std::promise<void> opening;
};

}  // namespace

TEST_CASE(
    "threads that generate, submit, cancel, fork and rewind in too small a cache get what they would alone") {
  test::Script script;
  Engine engine = test::scripted_engine(script, {GENERATE(3, 256), 1024, 13 * 16, 0});
  std::vector<std::future<int>> threads(6);
  for (unsigned seed = 0; seed < threads.size(); ++seed) {
    threads[seed] = std::async(std::launch::async, [&engine, seed] {
      std::mt19937 generator(seed);
      int wrong = 0;
      for (int request = 0; request < 40; ++request) wrong += make_one_request(engine, generator) ? 0 : 1;
      return wrong;
    });
  }
  for (auto& thread : threads) CHECK(thread.get() == 0);

  // This needs every page, and so would wait for ever if one had leaked.
  const Ids longest(200, 1);
  const Options one{1, 0, 1, {}};
  CHECK(is_right(engine.submit(longest, one).wait(), longest, one));
}

TEST_CASE("a submitted request goes on with nobody reading it, and outlives its engine") {
  test::Script script;
  const Options options{1, 0, 5, {}};
  Submission submission = test::scripted_engine(script).submit(Ids{1}, options);
  while (script.steps < static_cast<int>(test::scripted_sample({1}, options, 0).size()))
    std::this_thread::yield();
  CHECK(submission.ready(std::chrono::minutes(1)));
  CHECK(is_right(submission.wait(), {1}, options));
  CHECK_FALSE(submission.next());
}

TEST_CASE("a full queue refuses at once, and a cancelled request leaves it without harming another") {
  test::Script script;
  Gate gate(script);
  Engine engine = test::scripted_engine(script, {1, 1});
  const Options options{1, 0, 5, {}};
  Submission running = engine.submit(Ids{1}, options);
  Submission waiting = engine.submit(Ids{2}, options);
  test::check_throws<QueueFull>([&] { engine.submit(Ids{3}, options); }, {"2 samples", "try again"});
  test::check_throws<ArgumentError>([&] { engine.submit(Ids{3}, {3, 0, 5, {}}); }, {"3 samples", "takes 2"});
  CHECK_FALSE(running.ready());
  waiting.cancel();
  gate.open();

  const Token last = waiting.next().value_or(Token{});
  CHECK((last.id == no_token && last.last));
  CHECK(waiting.wait().at(0).finish == Finish::cancelled);
  CHECK(is_right(running.wait(), {1}, options));
  CHECK(is_right(engine.submit(Ids{3}, options).wait(), {3}, options));
}

TEST_CASE("an engine says what it has in hand, and a submission whether it is done") {
  test::Script script;
  Gate gate(script);
  Engine engine = test::scripted_engine(script, {1, 9, 160});
  Options options{1, 0, 1, {}};
  options.reuse_prefix = true;
  Submission first = engine.submit(Ids(40, 1), options);
  Submission second = engine.submit(Ids(3, 2), options);
  while (engine.usage().running == 0) std::this_thread::yield();
  const Usage busy = engine.usage();
  CHECK((busy.running == 1 && busy.waiting == 1 && busy.cache_held == 48 && busy.cache_tokens == 160));
  CHECK_FALSE(first.done(std::chrono::milliseconds(1)));
  gate.open();
  CHECK(second.done(std::chrono::minutes(1)));
  CHECK(first.done());
  CHECK(first.next());
  CHECK(is_right({first.sample()}, Ids(40, 1), options));
  const Usage idle = engine.usage();
  CHECK((idle.running == 0 && idle.waiting == 0 && idle.cache_held == 0 && idle.cache_kept == 64));
}

TEST_CASE("what a poll throws ends the call of its thread in mid-prompt, and no other") {
  test::Script script;
  script.on_start = [](const auto& /*rows*/) { std::this_thread::sleep_for(std::chrono::milliseconds(5)); };
  Engine engine = test::scripted_engine(script, {256, 1024, 0, 1});
  engine.poll_with([ours = std::this_thread::get_id()] {
    if (std::this_thread::get_id() == ours) throw std::range_error("enough");
  });
  const Options options{1, 0, 5, {}};
  auto other = std::async(std::launch::async, [&] { return engine.generate(Ids(30, 2), options); });
  CHECK_THROWS_AS(engine.generate(Ids(190, 1), options), std::range_error);
  CHECK(is_right(other.get(), Ids(30, 2), options));
  CHECK(script.fed < 190);
  CHECK(engine.usage().cache_held == 0);
}

TEST_CASE("a callback that blocks holds up no other thread's call") {
  test::Script script;
  Engine engine = test::scripted_engine(script);
  const Options options{1, 0, 30, {}};
  const auto samples = engine.stream(Ids{1}, options, [&](const Token& /*token*/) {
    const auto other = std::async(std::launch::async, [&] { return engine.generate(Ids{2}, options); }).get();
    return is_right(other, {2}, options) && is_right(engine.submit(Ids{3}, options).wait(), {3}, options);
  });
  CHECK(samples.at(0).finish != Finish::cancelled);
  CHECK(is_right(samples, {1}, options));
}

TEST_CASE("a mask that throws, allows nothing or uses its engine fails its own request alone") {
  test::Script script;
  Gate gate(script);
  Engine engine = test::scripted_engine(script);
  const Options plain{1, 0, 20, {}};
  const auto masked = [&](const std::function<void()>& action) {
    Options options = plain;
    options.mask = [action](std::uint64_t /*sample*/, const Ids& drawn, TokenMask& allowed) {
      drawn.empty() ? allowed.allow_all() : action();
    };
    return engine.submit(Ids{1}, options);
  };
  Submission sound = engine.submit(Ids{2}, plain);
  Submission throwing = masked([] { throw std::logic_error("no"); });
  Submission empty = masked([] {});
  Submission reentrant = masked([&] { engine.generate(Ids{1}, plain); });
  gate.open();
  CHECK(throwing.next());
  CHECK_THROWS_AS(throwing.next(), std::logic_error);
  test::check_throws<ArgumentError>([&] { empty.wait(); }, {"after 1 new tokens", "at least one"});
  test::check_throws<ArgumentError>([&] { reentrant.wait(); }, {"mask function cannot use"});
  CHECK(is_right(sound.wait(), {2}, plain));
}

TEST_CASE("a stop string ends a sample's steps") {
  test::Script script;
  Engine engine = test::scripted_engine(script);
  Options options{1, 0, 30, {}};
  const Ids whole = test::scripted_sample({1}, options, 0);
  REQUIRE(whole.size() > 6);
  options.stop = {engine.model().tokenizer.decode({whole[1], whole[2]})};
  CHECK(engine.generate(Ids{1}, options).at(0).tokens == Ids(whole.begin(), whole.begin() + 3));
  CHECK(script.steps == 4);  // with the one that was under way
}

TEST_CASE("a session feeds each token once, through forks and edits") {
  test::Script script;
  Engine engine = test::scripted_engine(script);
  Session session = engine.session(200);
  Ids text(100, 1);
  CHECK(session.assign(text) == 0);
  for (int step = 0; step < 30; ++step) session.step({});
  CHECK(script.fed == 129);
  session.fork().step({});
  CHECK(script.fed == 130);
  text.insert(text.begin() + 90, 2);
  CHECK(session.assign(text) == 90);
  CHECK(session.generate({1, 0, 1, {}}).reused == 90);
  CHECK(script.fed == 141);
  session.logits();
  session.step({});
  CHECK(script.fed == 142);
}

TEST_CASE("a call hands over a sample that is complete while the others go on") {
  test::Script script;
  Engine engine = test::scripted_engine(script);
  int steps_by_then = 0;
  engine.generate(std::vector<Prompt>{Ids(200, 1), Ids{1}}, {1, 0, 30, {}}, [&](const Sample& sample) {
    if (sample.number == 0) steps_by_then = script.steps;
    return true;
  });
  CHECK(steps_by_then < script.steps);
}

TEST_CASE("a request that has been read to its end leaves its place in the queue at once") {
  test::Script script;
  Engine engine = test::scripted_engine(script, {1, 0});
  std::vector<Submission> kept;
  for (std::uint64_t sample = 0; sample < 100; ++sample) {
    const Options options{1, sample, 100, {}};
    CHECK(is_right(kept.emplace_back(engine.submit(Ids{1}, options)).wait(), {1}, options));
  }
}

TEST_CASE("one thread can ask for info while another's calls change it") {
  test::Script script;
  Engine engine = test::scripted_engine(script);
  auto calls = std::async(std::launch::async, [&] {
    for (int call = 0; call < 50; ++call) engine.generate(Ids{1}, {1, 0, 2, {}});
  });
  for (int look = 0; look < 500; ++look) CHECK(engine.info().driver == "scripted");
  calls.get();
}
