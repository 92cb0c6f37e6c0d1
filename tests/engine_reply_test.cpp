// A sample's reply, a session's turns, and the limits on the options of a step.
#include "common/random_model.hpp"
#include "microgpt_cuda/drivers/cpu.hpp"
#include "microgpt_cuda/engine.hpp"
#include "microgpt_cuda/overrides.hpp"
#include "support/checks.hpp"
#include "support/fixtures.hpp"

using namespace microgpt;

namespace {

Engine names(const Capacity& capacity = {}) {
  return {test::fixture("names").model, cpu_driver, {}, capacity};
}

/// Options that make any model draw `ids`.
Options forcing(const std::vector<int>& ids) {
  Options options{1, 0, static_cast<int>(ids.size()), {}};
  options.mask = [ids](std::uint64_t /*sample*/, const std::vector<int>& drawn, TokenMask& allowed) {
    allowed.allow(ids.at(drawn.size()));
  };
  return options;
}

}  // namespace

TEST_CASE("a character that the prompt only starts is part of the reply") {
  Engine engine{test::folder_fixture("gpt2").model, cpu_driver};
  std::vector<int> ids = engine.model().tokenizer.encode("a😀");
  const int last = ids.back();
  ids.pop_back();
  const Sample sample = engine.generate(ids, forcing({last})).at(0);
  CHECK(sample.text == "a😀");
  CHECK(sample.reply() == "😀");
}

TEST_CASE("log-probabilities go with a sample's tokens, and not with its end token") {
  Options options = forcing({0, 13, 26});
  options.logprobs = 0;
  std::vector<bool> has_logprobs;
  const auto samples = names().stream({}, options, [&](const Token& token) {
    has_logprobs.push_back(token.logprobs != nullptr && token.logprobs->token == token.id);
    return true;
  });
  CHECK(has_logprobs == std::vector{true, true, false});
  CHECK(samples.at(0).logprobs.size() == 2);
  CHECK(samples[0].logprobs[0].top.empty());

  const double all = names().score("an").at(0).log_probability;
  const TokenLogprobs end = samples[0].end_logprobs.value_or(TokenLogprobs{});
  CHECK(end.token == 26);
  CHECK(std::abs(samples[0].logprobs[0].logprob + samples[0].logprobs[1].logprob + end.logprob - all) < 1e-4);
}

TEST_CASE("a request's own end tokens end it as the model's do, and its own text has none of the prompt") {
  Options options = forcing({0, 13, 4, 1});
  options.end_tokens = {4};
  const Sample sample = names().generate("j", options).at(0);
  CHECK((sample.text == "jan" && sample.tokens == std::vector{0, 13} && sample.finish == Finish::end));
  options.own_text = true;
  CHECK(names().generate("j", options).at(0).text == "an");
  options.end_tokens = {27};
  test::check_throws<ArgumentError>([&] { names().generate("j", options); }, {"end tokens", "id 27"});
}

TEST_CASE("what a user leaves out is the model's own, and a filter makes a greedy model sample") {
  Model model = test::fixture("names").model;
  model.defaults = {3, 7, {0, 5}, 1.5F};
  const Options own = options_with(model, {});
  CHECK(
      (own.samples == 3 && own.max_tokens == 7 && own.sampling.temperature == 0 && own.sampling.top_k == 5));
  Overrides given;
  given.top_p = 0.5F;
  given.seed = 9;
  const Sampling filtered = options_with(model, given).sampling;
  CHECK((filtered.temperature == 1 && filtered.top_k == 5 && filtered.top_p == 0.5F && filtered.seed == 9));
  given.temperature = 0;
  CHECK(options_with(model, given).sampling.temperature == 0);

  Overrides unfiltered;
  unfiltered.top_k = 0;
  unfiltered.top_p = 1;
  unfiltered.presence_penalty = 1;
  CHECK(options_with(model, unfiltered).sampling.temperature == 0);
}

TEST_CASE("each sampler option that a user gives reaches its own member") {
  Overrides given;
  given.temperature = 2;
  given.top_k = 3;
  given.top_p = 0.5F;
  given.min_p = 0.25F;
  given.repetition_penalty = 4;
  given.presence_penalty = 5;
  given.frequency_penalty = 6;
  const Options options = options_with(test::fixture("names").model, given);
  CHECK(options.sampling.temperature == 2);
  CHECK(options.sampling.top_k == 3);
  CHECK(options.sampling.top_p == 0.5F);
  CHECK(options.sampling.min_p == 0.25F);
  CHECK(options.repetition_penalty == 4);
  CHECK(options.presence_penalty == 5);
  CHECK(options.frequency_penalty == 6);
}

TEST_CASE(
    "a session's turn ends at an end token, a stop string, a cancel or its context, and keeps what it drew") {
  Session session = names().session(6);
  const auto turn = [&](const Options& options, int cancel_after = 0) {
    session.assign("a");
    const Sample sample =
        session.stream(options, [&](const Token& /*token*/) { return --cancel_after != 0; });
    return detail::message(sample.reply(), " ", name(sample.finish), " ", session.tokens().size());
  };
  CHECK(turn(forcing({1, 26})) == "b end 4");
  CHECK(turn(forcing({1, 2, 3})) == "bcd length 5");
  CHECK(turn(forcing({1, 2, 3}), 2) == "bc cancelled 4");
  Options stopping = forcing({1, 2, 3, 4});
  stopping.stop = {"cd"};
  CHECK(turn(stopping) == "b stop 5");
  CHECK(turn(forcing({1, 2, 3, 4, 5})) == "bcde context 6");
  test::check_throws<ArgumentError>([&] { session.generate(); }, {"no room"});
  test::check_throws<ArgumentError>([&] { session.assign("abcdef"); }, {"7 tokens", "holds 6"});
  CHECK(session.tokens().size() == 6);

  session.rewind(2);
  CHECK_THROWS_AS(session.stream({}, [](const Token&) -> bool { throw std::logic_error("stop"); }),
                  std::logic_error);
  test::check_throws<ArgumentError>([&] { session.generate({2, 0, {}, {}}); }, {"is 2", "fork"});
  CHECK(session.tokens().size() == 2);
}

TEST_CASE("an option of a step that is out of range is refused by name") {
  const auto check_refused = [](const auto& change, const std::string& part) {
    Options options;
    change(options);
    test::check_throws<ArgumentError>([&] { names().generate({}, options); }, {part});
    test::check_throws<ArgumentError>([&] { names().submit({}, options).wait(); }, {part});
  };
  for (const float bad : {NAN, HUGE_VALF}) {
    check_refused([&](Options& options) { options.sampling.min_p = bad; }, "min-p");
    check_refused([&](Options& options) { options.presence_penalty = bad; }, "presence penalty");
    check_refused([&](Options& options) { options.frequency_penalty = -bad; }, "frequency penalty");
    check_refused([&](Options& options) { options.logit_bias[1] = bad; }, "logit bias");
  }
  for (const int bad : {-1, 65}) {
    check_refused([&](Options& options) { options.logprobs = bad; }, "0 to 64");
    check_refused([&](Options& options) { options.logit_bias[bad] = 1; }, "0 to 26");
    check_refused([&](Options& options) { options = forcing({bad}); }, "0 to 26");
  }
  const auto ban_the_masks = [](Options& options) {
    options = forcing({4});
    options.logit_bias[4] = -HUGE_VALF;
  };
  check_refused(ban_the_masks, "27 tokens that no logit bias bans");
  Options allowing_none;
  allowing_none.mask = [](std::uint64_t /*sample*/, const std::vector<int>& /*drawn*/,
                          TokenMask& /*allowed*/) {};
  CHECK_THROWS_WITH(names().generate({}, allowing_none), Catch::Matchers::EndsWith("the model's 27 tokens"));
  const auto ban_all = [](Options& options) {
    for (int id = 0; id < 27; ++id) options.logit_bias[id] = -HUGE_VALF;
  };
  check_refused(ban_all, "bans every token");
}

TEST_CASE(
    "a capacity or a thread count out of range is refused, and so is a sample that outgrows the cache") {
  for (const int bad : {0, 257})
    test::check_throws<ArgumentError>([&] { names({bad}); }, {"Capacity::running"});
  test::check_throws<ArgumentError>([] { names({1, -1}); }, {"Capacity::waiting"});
  test::check_throws<ArgumentError>([] { names({1, 0, -1}); }, {"Capacity::cache_tokens"});
  test::check_throws<ArgumentError>([] { names({1, 0, 0, -1}); }, {"Capacity::chunk_tokens"});
  test::check_throws<ArgumentError>([] { Engine(names().model(), cpu_driver, {{}, nullptr, -1}); },
                                    {"threads is -1"});
  Engine small = names({1, 0, 8});
  CHECK(small.generate({}, {1, 0, 8, {}}).at(0).text == "kashan");
  test::check_throws<ArgumentError>([&] { small.generate({}, {1, 0, 9, {}}); },
                                    {"need 9", "cache_tokens is 8"});
}

TEST_CASE(
    "streamed logits that take several turns are the rows of the whole, though another request takes the "
    "cache between them") {
  Engine engine{programs::random_model({1, 2, 1, 2, 48, 1 << 19, 0, 0}, 1),
                cpu_driver,
                {},
                GENERATE(Capacity{1}, Capacity{256, 0, 32})};
  const std::vector<int> ids(20, 3);
  Session session = engine.session(20);
  session.feed(ids);
  const std::vector<float> last = session.logits();
  int rows = 0;
  engine.logits(ids, [&](int position, const float* row) {
    CHECK(position == rows++);
    if (position == 3) CHECK(engine.submit(ids, {1, 0, 1, {0}}).wait().size() == 1);
    if (position == 19) CHECK(std::equal(last.begin(), last.end(), row));
    return true;
  });
  CHECK(rows == 20);
}
