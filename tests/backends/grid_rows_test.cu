// On the grid kernel, a row's bits do not depend on which rows share its step.
#include <algorithm>
#include <numeric>

#include "support/checks.hpp"
#include "support/fixtures.hpp"
#include "support/grid.hpp"

using namespace microgpt;
using test::tokens_of;
using test::with_blocks;

namespace {

/// One of each way through the kernel. On a GPU their contexts are long enough to split attention.
Model model_for_rows(int kind, int context) {
  using namespace programs;
  const Config llama = llama_config(test::effort(1, 2), test::effort(16, 200), 4, 2, test::effort(16, 560),
                                    context, test::effort(40, 7001));
  Config config = kind % 3 == 0 ? gpt2_config(llama.layers, llama.width, 2, context, llama.vocabulary)
                  : kind == 1   ? as_gemma3(llama, test::effort(72, 256), test::effort(5, 300), 2)
                                : as_qwen3(llama, test::effort(8, 128));
  if (kind == 0) config.type = ElementType::f32;
  if (kind == 2) config.format = Format::w8;
  return random_large_model(config, 5);
}

std::vector<int> counting(int first, int count) {
  std::vector<int> ids(count);
  std::iota(ids.begin(), ids.end(), first);
  return ids;
}

std::vector<float> logprobs_of(const Sample& sample) {
  std::vector<float> all;
  all.reserve(sample.logprobs.size());
  for (const TokenLogprobs& token : sample.logprobs) all.push_back(token.logprob);
  return all;
}

}  // namespace

TEST_CASE("a short prompt in the grid kernel has the bits of its tokens fed one by one") {
  const int kind = GENERATE(0, 1, 2, 3);
  CAPTURE(kind);
  const Model model = model_for_rows(kind, test::effort(21, 1500));
  const int vocabulary = model.config.vocabulary;
  std::vector<int> ids = counting(0, model.config.context);
  for (int& id : ids) id = id * id % 7919 % vocabulary;
  const int first = test::effort(12, 0);
  Engine one_by_one{model, with_blocks(test::effort(3, 0))};
  const std::vector<float> expected = test::stepped_logits(one_by_one, ids, first);

  Engine engine{model, with_blocks(test::effort(3, 0))};
  Session session = engine.session(model.config.context);
  if (first > 0) {
    session.feed(std::vector<int>(ids.begin(), ids.begin() + first));
    session.logits();
  }
  for (int end = first, count = 7; end + count <= model.config.context; count = (count + 2) % 8 + 1) {
    session.feed(std::vector<int>(ids.begin() + end, ids.begin() + end + count));
    end += count;
    CAPTURE(end, count);
    const auto row = expected.begin() + std::ptrdiff_t{end - first - 1} * vocabulary;
    REQUIRE(std::equal(row, row + vocabulary, session.logits().begin()));
    REQUIRE(engine.info().kernel == "grid");
  }
}

TEST_CASE("each stream of the grid kernel has the bits that it has alone, whatever their number") {
  const int kind = GENERATE(take(test::effort(2, 3), values({1, 0, 2})));
  const int tokens = test::effort(2, 900);
  Engine engine{model_for_rows(kind, tokens + 8), with_blocks(test::effort(3, 0))};
  Options options{1, 0, tokens, kind == 1 ? Sampling{1, 9, 0.9F, 3} : Sampling{1, 0, 1, 3}};
  options.draft = 0;
  options.frequency_penalty = kind == 0 ? 0.1F : 0;
  Options reporting = options;
  reporting.logprobs = 0;

  std::vector<Prompt> prompts;
  std::vector<Sample> alone;
  for (int stream = 0; stream < test::effort(5, 11); ++stream) {
    CAPTURE(kind, stream);
    prompts.emplace_back(counting(stream, 1 + stream * 3 % test::effort(2, 8)));
    Options own = reporting;
    own.first_sample = stream;
    alone.push_back(engine.generate(prompts.back(), own).at(0));
    if (stream < test::effort(4, 1)) continue;
    CHECK(tokens_of(engine.generate(prompts, options)) == tokens_of(alone));
    const std::vector<Sample> together = engine.generate(prompts, reporting);
    for (int i = 0; i <= stream; ++i) CHECK(logprobs_of(together[i]) == logprobs_of(alone[i]));
  }
}

TEST_CASE("more requests than the grid kernel has rows, each with its own options, equal their runs alone") {
  const int tokens = test::effort(2, 200);
  Engine engine{model_for_rows(0, tokens + 10), with_blocks(test::effort(2, 0))};
  const auto options_of = [&](int request) {
    Options options{1, 0, tokens + request % 3, {request % 2 == 0 ? 0.F : 1.F, request % 4 == 1 ? 5 : 0}};
    options.repetition_penalty = request % 3 == 0 ? 1.3F : 1;
    return options;
  };
  std::vector<Submission> submissions;
  const int requests = test::effort(9, 30);
  submissions.reserve(requests);
  for (int request = 0; request < requests; ++request)
    submissions.push_back(
        engine.submit(counting(request, 1 + request % test::effort(1, 8)), options_of(request)));
  std::vector<std::vector<Sample>> together;
  together.reserve(requests);
  for (Submission& submission : submissions) together.push_back(submission.wait());
  for (int request = 0; request < requests; request += test::effort(4, 1)) {
    CAPTURE(request);
    const auto alone =
        engine.generate(counting(request, 1 + request % test::effort(1, 8)), options_of(request));
    CHECK(tokens_of(together[request]) == tokens_of(alone));
  }
}

TEST_CASE("a row that has lain idle takes nothing that an earlier step left in the mailboxes") {
  Engine engine{test::endless_model(1100), with_blocks(test::effort(2, 0))};
  const std::vector<Prompt> first{counting(1, 1), counting(2, 1)};
  const std::vector<Prompt> second{counting(3, 1), counting(4, 1)};
  Options options{1, 0, 2, {1}};
  options.draft = 0;
  const auto expected =
      tokens_of(Engine{engine.model(), with_blocks(test::effort(2, 0))}.generate(second, options));
  // A word has 10 bits of its step, so the second row's would seem new again after one of these gaps.
  for (int gap = test::effort(1, 1019); gap < test::effort(2, 1026); ++gap) {
    CAPTURE(gap);
    engine.generate(first, options);
    Options alone = options;
    alone.max_tokens = gap;
    engine.generate(counting(5, 1), alone);
    CHECK(tokens_of(engine.generate(second, options)) == expected);
  }
}

TEST_CASE("a short prompt across a page edge has the same bits where several blocks share its pages") {
  Config config = programs::llama_config(1, 16, 2, 1, 16, 117, 20);
  config.own_head_size = 256;
  const Model model = programs::random_large_model(config, 6);
  std::vector<int> ids = counting(0, config.context);
  for (int& id : ids) id = id * id % 19;
  const std::vector<int> cached(ids.begin(), ids.end() - 7);
  Engine one_by_one{model, with_blocks(5)};
  const std::vector<float> expected = test::stepped_logits(one_by_one, ids, cached.size());

  Engine engine{model, with_blocks(5)};
  Session session = engine.session(config.context);
  session.feed(cached);
  session.logits();
  session.feed(std::vector<int>(ids.end() - 7, ids.end() - 1));
  CHECK(std::equal(expected.end() - 40, expected.end() - 20, session.logits().begin()));
  session.feed(std::vector<int>{ids.back()});  // which finds the prompt's keys and values in the cache
  CHECK(std::equal(expected.end() - 20, expected.end(), session.logits().begin()));
}

TEST_CASE("many samples are the same alone with drafts as eight at a time without") {
  const int context = test::effort(9, 2500);  // on a GPU, a million tokens in all
  Engine engine{test::endless_model(context), with_blocks(test::effort(2, 0))};
  const int samples = test::effort(2, 200);
  std::vector<Prompt> prompts;
  prompts.reserve(samples);
  for (int sample = 0; sample < samples; ++sample)
    prompts.emplace_back(std::vector<int>{sample % 50, sample / 50});
  Options options{1, 0, context, {GENERATE(0.F, 0.2F), 0, 1, 8}};
  options.streams = 8;
  options.draft = 0;
  const std::vector<Sample> together = engine.generate(prompts, options);
  options.streams = 1;
  options.draft = 7;
  const std::vector<Sample> drafted = engine.generate(prompts, options);
  const bool same = tokens_of(drafted) == tokens_of(together);
  CHECK(same);
  CHECK(drafted.back().finish == Finish::context);
  const auto guessed = [](const Sample& sample) { return sample.guessed > 0; };
  if (test::is_thorough()) CHECK(std::any_of(drafted.begin(), drafted.end(), guessed));
}
