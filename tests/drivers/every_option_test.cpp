// What every backend must do with a step's logits. Each test program runs it on its own drivers.
#include <numeric>

#include "microgpt_cuda/drivers/cpu.hpp"
#include "support/checks.hpp"
#include "support/every_driver.hpp"
#include "support/fixtures.hpp"
#include "support/softmax.hpp"

using namespace microgpt;
using test::on_every_driver;
using Ids = std::vector<int>;

namespace {

std::vector<double> logits_after(Engine& engine, const Ids& ids) {
  const Matrix all = engine.logits(ids);
  return {all.row(all.rows - 1), all.row(all.rows)};
}

void check_logprobs(const TokenLogprobs& actual, int token, const std::vector<double>& logits,
                    std::size_t top) {
  const std::vector<double> probabilities = test::softmax(logits);
  Ids order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return logits[a] > logits[b]; });
  CHECK(actual.token == token);
  CHECK(std::abs(actual.logprob - std::log(probabilities[token])) < 1e-4);
  REQUIRE(actual.top.size() == std::min(top, logits.size()));
  for (std::size_t place = 0; place < actual.top.size(); ++place) {
    const Logprob found = actual.top[place];
    CHECK(std::abs(logits[found.token] - logits[order[place]]) < 1e-4);  // near-ties may swap
    CHECK(std::abs(found.logprob - std::log(probabilities[found.token])) < 1e-4);
  }
}

bool is_allowed(int token, std::size_t drawn) { return (token + drawn) % 3 == 0; }

/// The greedy sample under a bias, `is_allowed` if there is a mask, and the penalties, in that order.
Ids adjusted_sample(const Model& model, const Ids& prompt, const Options& options) {
  Engine engine{model, cpu_driver};
  Ids ids = prompt;
  for (int drawn = 0; drawn < options.max_tokens; ++drawn) {
    std::vector<double> scores = logits_after(engine, ids);
    for (int token = 0; token < model.config.vocabulary; ++token) {
      double& score = scores[token];
      if (options.logit_bias.count(token) != 0) score += options.logit_bias.at(token);
      if (options.mask && !is_allowed(token, drawn)) score = -HUGE_VAL;
      if (std::count(ids.begin(), ids.end(), token) > 0)
        score *= std::pow(options.repetition_penalty, score < 0 ? 1 : -1);
      const auto times = static_cast<double>(std::count(ids.end() - drawn, ids.end(), token));
      score -= options.frequency_penalty * times + (times > 0 ? options.presence_penalty : 0);
    }
    ids.push_back(static_cast<int>(std::max_element(scores.begin(), scores.end()) - scores.begin()));
  }
  return {ids.end() - options.max_tokens.value_or(0), ids.end()};
}

Model endless_llama() {
  Model model = test::folder_fixture("llama").model;
  model.config.end_token = -1;
  return model;
}

}  // namespace

TEST_CASE("a prompt's log-probabilities match transformers, and the drawn tokens' are the model's own") {
  const test::Fixture fixture = test::folder_fixture(GENERATE("gpt2", "llama"));
  const Ids prompt(fixture.tokens.begin(), fixture.tokens.begin() + test::effort(3, 20));
  Options options{2, 0, test::effort(2, 8), {2, 5}, 0, 1.5F};
  options.logit_bias = {{fixture.model.config.end_token, -HUGE_VALF}};
  options.logprobs = fixture.model.config.rotary ? 64 : 3;  // the first is more than its vocabulary
  options.prompt_logprobs = true;
  Engine reference{fixture.model, cpu_driver};
  on_every_driver(fixture.model, [&](Engine& engine) {
    for (const Sample& sample : engine.generate(prompt, options)) {
      REQUIRE(sample.prompt_logprobs.size() == prompt.size() - 1);
      for (std::size_t i = 1; i < prompt.size(); ++i)
        check_logprobs(sample.prompt_logprobs[i - 1], prompt[i], fixture.tensor("logits").rows[i - 1],
                       *options.logprobs);
      REQUIRE(sample.logprobs.size() == sample.tokens.size());
      Ids ids = prompt;
      for (std::size_t i = 0; i < sample.tokens.size(); ids.push_back(sample.tokens[i++]))
        check_logprobs(sample.logprobs[i], sample.tokens[i], logits_after(reference, ids), *options.logprobs);
    }
  });
}

TEST_CASE("a bias, a mask and each penalty change the scores as stated") {
  const Model model = endless_llama();
  const Ids prompt{1, 13, 25, 13};
  const Options plain{1, 0, test::effort(5, 30), {0}};
  const Ids unchanged = adjusted_sample(model, prompt, plain);
  std::vector<Options> cases(5, plain);
  cases[0].logit_bias = {{unchanged[0], -HUGE_VALF}, {38, 0.5F}};
  cases[1].presence_penalty = 1.5F;
  cases[2].frequency_penalty = 0.75F;
  cases[3].mask = [](std::uint64_t /*sample*/, const Ids& drawn, TokenMask& allowed) {
    for (int token = 0; token < allowed.vocabulary(); ++token) {
      if (is_allowed(token, drawn.size())) allowed.allow(token);
    }
  };
  cases[4] = {1, 0, plain.max_tokens, {0}, 0, 1.3F, {}, 0.2F, 0.3F, {{13, -4}, {7, 3}}, cases[3].mask};
  on_every_driver(model, [&](Engine& engine) {
    std::vector<Submission> together;
    together.reserve(cases.size());
    for (const Options& options : cases) together.push_back(engine.submit(prompt, options));
    for (std::size_t i = 0; i < cases.size(); ++i) {
      CAPTURE(i);
      const Ids expected = adjusted_sample(model, prompt, cases[i]);
      REQUIRE(expected != unchanged);
      CHECK(together[i].wait().at(0).tokens == expected);
    }
    for (const std::size_t i : {2, 4})  // and alone, when a run makes many steps
      CHECK(engine.generate(prompt, cases[i]).at(0).tokens == adjusted_sample(model, prompt, cases[i]));
  });
}

TEST_CASE("min-p draws from the tokens that are at least that share as likely as the best") {
  const std::string name = GENERATE("names", "llama");
  const Model model = name == "names" ? test::fixture(name).model : endless_llama();
  const Ids prompt{model.config.start_token};
  const Options options{
      static_cast<std::uint64_t>(test::effort(3, 200)), 0, 3, {2, GENERATE(0, 20), 1, 4, 0.6F}};
  Engine reference{model, cpu_driver};
  std::vector<Ids> expected(options.samples);
  for (std::uint64_t sample = 0; sample < options.samples; ++sample) {
    for (Ids ids = prompt; ids.size() < 4; expected[sample].push_back(ids.back())) {
      std::vector<double> scores = logits_after(reference, ids);
      std::vector<double> sorted = scores;
      std::sort(sorted.rbegin(), sorted.rend());
      const double floor =
          std::max(sorted[0] + 2 * std::log(0.6), options.sampling.top_k > 0 ? sorted[19] : -HUGE_VAL);
      for (int token = 0; token < model.config.vocabulary; ++token)
        scores[token] += scores[token] < floor
                             ? -HUGE_VAL
                             : noise(options.sampling, {sample, static_cast<int>(ids.size()) - 1}, token);
      ids.push_back(static_cast<int>(std::max_element(scores.begin(), scores.end()) - scores.begin()));
      if (model.config.is_end(ids.back())) break;
    }
  }
  Options unfiltered = options;
  unfiltered.sampling.min_p = 0;
  REQUIRE(test::tokens_of(reference.generate(prompt, unfiltered)) != expected);
  on_every_driver(
      model, [&](Engine& engine) { CHECK(test::tokens_of(engine.generate(prompt, options)) == expected); });
}

TEST_CASE("an option that the small kernels lack goes to a backend, unless one was asked for by name") {
  const Model model = test::fixture("names").model;
  Options options{1, 0, 2, {0}};
  options.logit_bias = {{16, 50}};
  on_every_driver(model, [&](Engine& engine) {
    if (engine.info().kernel.empty()) {
      CHECK(engine.generate({}, options).at(0).text == "qq");
      return;
    }
    test::check_throws<UnsupportedError>([&] { engine.generate({}, options); }, {"no logit bias"});
    test::check_throws<UnsupportedError>([&] { engine.submit({}, options); }, {"no logit bias"});
  });
}
