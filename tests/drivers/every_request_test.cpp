// What every driver must do with requests that come and go. Each test program runs it on its own drivers.
#include <deque>

#include "microgpt_cuda/drivers/cpu.hpp"
#include "support/checks.hpp"
#include "support/every_driver.hpp"
#include "support/fixtures.hpp"
#include "support/scripted_backend.hpp"

using namespace microgpt;
using test::on_every_driver;
using Ids = std::vector<int>;

namespace {

struct Request {
  Ids prompt;
  Options options;
  Submission submission;
};

Options random_options(std::mt19937& generator, int most_tokens) {
  const Sampling samplings[] = {{0}, {1}, {1.5F, 9}, {1, 0, 0.8F}, {2, 0, 1, 0, 0.2F}};
  Options options{1 + generator() % 4 / 3, generator() % 5, 1 + generator() % most_tokens,
                  samplings[generator() % 5]};
  options.sampling.seed = generator();
  if (generator() % 4 == 0) options.repetition_penalty = 1.4F;
  if (generator() % 4 == 0) options.frequency_penalty = 0.6F;
  if (generator() % 4 == 0) options.logit_bias = {{5, 2}};
  if (generator() % 4 == 0) options.logprobs = generator() % 3;
  options.reuse_prefix = generator() % 2 == 0;
  return options;
}

/// Two devices may round a near-tie differently. This is whether the CPU would draw `token` after `before`
/// with its logit raised a little, or at the edge of a filter with that a little wider or narrower.
bool is_near_tie(Engine& reference, const Request& request, std::uint64_t sample, const Ids& before,
                 int token) {
  Ids ids = request.prompt;
  ids.insert(ids.end(), before.begin(), before.end());
  const Matrix all = reference.logits(ids);
  for (const float nudge : {1e-4F, -1e-4F}) {
    for (int other = 0; other < all.columns; ++other) {
      std::vector<float> logits(all.row(all.rows - 1), all.row(all.rows));
      logits[other] += nudge;
      detail::Outcome outcome;
      const detail::Row row{ids.data(),
                            static_cast<int>(request.prompt.size()),
                            0,
                            all.rows,
                            nullptr,
                            false,
                            &request.options,
                            true,
                            sample};
      detail::cpu::draw(outcome, row, logits.data(), all.columns);
      if (outcome.token == token) return true;
    }
  }
  return false;
}

/// Whether its samples are the CPU's alone, as far as they got and up to any near-tie.
bool is_as_alone(Engine& reference, Request& request) {
  Options alone = request.options;
  alone.reuse_prefix = false;
  const std::vector<Sample> expected = reference.generate(request.prompt, alone);
  const std::vector<Sample> samples = request.submission.wait();
  return std::equal(
      samples.begin(), samples.end(), expected.begin(), expected.end(),
      [&](const Sample& made, const Sample& wanted) {
        const auto differs =
            std::mismatch(made.tokens.begin(), made.tokens.end(), wanted.tokens.begin(), wanted.tokens.end())
                .first;
        if (differs != made.tokens.end())
          return is_near_tie(reference, request, made.number, {made.tokens.begin(), differs}, *differs);
        for (std::size_t i = 0; i < made.logprobs.size(); ++i) {
          if (!(std::abs(made.logprobs[i].logprob - wanted.logprobs.at(i).logprob) < 1e-4)) return false;
        }
        return made.finish == Finish::cancelled ||
               (made.tokens == wanted.tokens && made.logprobs.size() == wanted.logprobs.size());
      });
}

struct Load {
  int requests;
  int longest_prompt;
  int most_tokens;
};

/// Submits and cancels at random, and returns how many requests were not as alone.
int count_wrong(Engine& engine, Load load) {
  Engine reference{engine.model(), cpu_driver};
  std::mt19937 generator(load.requests);
  std::deque<Request> requests;
  int wrong = 0;
  const auto read_down_to = [&](std::size_t left) {
    for (; requests.size() > left; requests.pop_front())
      wrong += is_as_alone(reference, requests.front()) ? 0 : 1;
  };
  for (int made = 0; made < load.requests; ++made) {
    const Ids prompt = test::related_prompt(generator, load.longest_prompt, engine.model().config.vocabulary);
    const Options options = random_options(generator, load.most_tokens);
    requests.push_back({prompt, options, engine.submit(prompt, options)});
    if (generator() % 8 == 0) requests[generator() % requests.size()].submission.cancel();
    read_down_to(generator() % 500 == 0 ? generator() % 3 : 400);  // so it is by turns full and nearly idle
  }
  read_down_to(0);
  return wrong;
}

}  // namespace

TEST_CASE("requests with options of their own, which come and go in too small a cache, are each as alone") {
  Model model = test::folder_fixture("llama3_version5").model;
  model.config.end_token = -1;
  model.config.more_end_tokens.clear();
  const bool thorough = test::is_thorough();
  for (const test::NamedDriver& driver : test::drivers_for(model.config)) {
    CAPTURE(driver.name);
    Engine engine{
        model, driver.make, {}, thorough ? Capacity{256, 1024, 6000, 300} : Capacity{256, 1024, 96, 24}};
    const Load quick = driver.name == "cpu" ? Load{150, 40, 20} : Load{8, 18, 3};
    CHECK(count_wrong(engine, thorough ? Load{10'000, 60, 30} : quick) == 0);
  }
}

TEST_CASE("a prompt that is wholly or partly cached gives what a cold run does") {
  const Model model = test::folder_fixture("llama").model;
  const Options cold{1, 0, 3, {0}};
  Options warm = cold;
  warm.reuse_prefix = true;
  on_every_driver(model, [&](Engine& engine) {
    for (const auto& [ids, reused] : {std::pair{Ids{1, 12, 3, 4}, 0}, std::pair{Ids{1, 12, 3, 4}, 3},
                                      std::pair{Ids{1, 12}, 1}, std::pair{Ids{1, 12, 9, 9}, 2}}) {
      const Sample sample = engine.generate(ids, warm).at(0);
      CHECK(sample.tokens == Engine{model, cpu_driver}.generate(ids, cold).at(0).tokens);
      CHECK(sample.reused == reused);
    }
  });
}

TEST_CASE("a request whose logits overflow fails, and one in the same steps does not") {
  Model model = test::folder_fixture("llama3_version5").model;
  model.weights.own_head = model.weights.head();
  model.config.tied_head = false;
  model.config.more_end_tokens.clear();
  model.config.end_token = -1;
  test::edit(model.weights.token_embedding,
             [](Matrix& matrix) { std::fill_n(matrix.row(9), matrix.columns, 7e4F); });
  model.config.type = ElementType::f16;  // in which that is infinite
  Options options{1, 0, 3, {0}};
  options.logit_bias = {{9, -HUGE_VALF}};
  on_every_driver(model, [&](Engine& engine) {
    const Ids expected = engine.generate(Ids{3, 4}, options).at(0).tokens;
    Submission both = engine.submit(std::vector<Prompt>{Ids{3, 4}, Ids{3, 9, 4}}, options);
    Ids tokens;
    const auto read_all = [&] {
      while (const auto token = both.next()) tokens.push_back(token->id);
    };
    test::check_throws<NumericError>(read_all, {"sample 1", "position 2"});
    CHECK(tokens == expected);
    CHECK(engine.generate(Ids{3, 4}, options).at(0).tokens == expected);  // in the pages that held NaN
  });
}

TEST_CASE("a submitted request's pieces are those of stream, on microGPT too") {
  for (const Model& model : {test::fixture("names").model, test::folder_fixture("llama").model}) {
    const Options options{2, 3, 4, {1}};
    const std::vector<Sample> expected = Engine{model, cpu_driver}.generate("a", options);
    on_every_driver(model, [&](Engine& engine) {
      Submission submission = engine.submit("a", options);
      std::string text;
      std::string replies;
      while (const auto token = submission.next()) {
        text += token->text;
        replies += token->reply;
      }
      CHECK(text == expected[0].text + expected[1].text);
      CHECK(replies == expected[0].text.substr(1) + expected[1].text.substr(1));
      CHECK(test::tokens_of(submission.wait()) == test::tokens_of(expected));
    });
  }
}
