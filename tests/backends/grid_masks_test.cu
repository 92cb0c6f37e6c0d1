// Masks and constraints reach the grid kernel while it runs, and what a constraint forces is guessed.
#include <algorithm>
#include <chrono>
#include <thread>

#include "microgpt_cuda/core/device.cuh"
#include "support/checks.hpp"
#include "support/grid.hpp"

using namespace microgpt;

namespace {

using Ids = std::vector<int>;

constexpr int end_id = 0;
constexpr int open_place = -1;

/// A form, whose places each hold a given token or any odd one. The 7s that it forces may also be 8s, as a
/// text can be spelt in two ways.
class Form final : public Constraint {
 public:
  Form(int vocabulary, int length) : vocabulary_(vocabulary) {
    for (int place = 0; place < length; ++place)
      places_.push_back(place % 17 == 4 || place % 17 >= 15 ? open_place : 2 + place % 9);
  }

  int vocabulary() const override { return vocabulary_; }
  std::unique_ptr<detail::ConstraintMatcher> start() const override {
    return std::make_unique<Filling>(*this);
  }

  void allow(std::size_t place, TokenMask& allowed) const {
    if (place == places_.size()) return;
    for (int id = 1; id < vocabulary_; ++id) {
      if (places_[place] == open_place ? id % 2 == 1
                                       : id == places_[place] || (id == 8 && places_[place] == 7))
        allowed.allow(id);
    }
  }

  MaskFunction as_mask() const {
    return [this](std::uint64_t /*sample*/, const Ids& drawn, TokenMask& allowed) {
      drawn.size() == places_.size() ? allowed.allow(end_id) : allow(drawn.size(), allowed);
    };
  }

 private:
  struct Filling final : detail::ConstraintMatcher {
    explicit Filling(const Form& its) : form(its) {}
    void allow_next(TokenMask& allowed) override { form.allow(place, allowed); }
    bool is_complete() override { return place == form.places_.size(); }
    void add(int /*token*/) override { ++place; }
    void take_back(int tokens) override { place -= tokens; }
    Ids forced(int most) override {
      const auto first = form.places_.begin() + place;
      Ids ids(first, std::find(first, form.places_.end(), open_place));
      ids.resize(std::min<std::size_t>(ids.size(), most));
      return ids;
    }

    const Form& form;
    std::size_t place = 0;
  };

  int vocabulary_;
  Ids places_;
};

/// On the stand-in, launches run beside the host while this lasts.
struct Masked {
  Masked() { overlap(true); }
  Masked(const Masked&) = delete;
  Masked& operator=(const Masked&) = delete;
  ~Masked() { overlap(false); }

  static void overlap([[maybe_unused]] bool wanted) {
#if !MICROGPT_REAL_GPU
    cudaStreamSynchronize(nullptr);
    simt::faults.overlaps_host = wanted;
#endif
  }

  static Model make_model() {
    Config config = programs::llama_config(test::effort(1, 2), 32, 2, 1, 48, 400, test::effort(70, 9001));
    config.end_token = end_id;
    return programs::random_large_model(config, 4);
  }

  Options constrained(Sampling sampling, std::optional<int> draft = {}) const {
    Options options{1, 0, 390, sampling};
    options.constraint = form;
    options.draft = draft;
    return options;
  }

  /// With log-probabilities, each step is a launch of its own.
  Ids step_by_step(Options options) {
    options.constraint = nullptr;
    options.mask = form->as_mask();
    options.logprobs = 0;
    return engine.generate(prompt, options).at(0).tokens;
  }

  Engine engine{make_model(), test::with_blocks(test::effort(2, 0))};
  int length = test::effort(19, 300);
  std::shared_ptr<Form> form = std::make_shared<Form>(engine.model().config.vocabulary, length);
  Ids prompt{3, 4};
};

}  // namespace

TEST_CASE("the grid kernel's guesses from a constraint save steps, and change no token") {
  Masked masked;
  const Sampling sampling = GENERATE(
      take(test::effort(2, 3), values({Sampling{1, 0, 1, 5}, Sampling{1, 5, 0.9F, 6}, Sampling{0}})));
  Options options = masked.constrained(sampling);
  options.frequency_penalty = sampling.top_k > 0 ? 0.5F : 0;
  const Ids expected = masked.step_by_step(options);
  REQUIRE(static_cast<int>(expected.size()) == masked.length);
  CHECK(Ids(expected.begin(), expected.begin() + 4) == Ids{2, 3, 4, 5});
  CHECK(expected[4] % 2 == 1);

  for (const std::optional<int> draft : {std::optional<int>{}, std::optional{0}, std::optional{2}}) {
    options.draft = draft;
    const Sample sample = masked.engine.generate(masked.prompt, options).at(0);
    CHECK(sample.tokens == expected);
    CHECK(sample.finish == Finish::end);
    CHECK((sample.guessed > 0) == (draft != 0));
  }
  for (int limit = test::effort(9, 1); limit < test::effort(10, 40); ++limit) {
    options.draft.reset();
    options.max_tokens = limit;
    const Sample sample = masked.engine.generate(masked.prompt, options).at(0);
    CHECK(sample.tokens == Ids(expected.begin(), expected.begin() + limit));
    CHECK(sample.finish == Finish::length);
  }
}

TEST_CASE("a mask that is late or that throws leaves the grid kernel's text as it was") {
  Masked masked;
  Options options = masked.constrained({1, 0, 1, 5});
  options.max_tokens = test::effort(6, 30);
  const Ids expected = masked.step_by_step(options);

  Options by_mask = options;
  by_mask.constraint = nullptr;
  std::vector<std::size_t> asked;
  by_mask.mask = [&](std::uint64_t sample, const Ids& drawn, TokenMask& allowed) {
    asked.push_back(drawn.size());
    if (drawn.size() == 3) throw std::logic_error("the caller's own");
    masked.form->as_mask()(sample, drawn, allowed);
  };
  CHECK_THROWS_AS(masked.engine.generate(masked.prompt, by_mask), std::logic_error);
  CHECK(asked == std::vector<std::size_t>{0, 1, 2, 3});

  Masked::overlap(false);  // so every mask but a launch's first is late
  const auto dawdle = [](const Token& /*token*/) {
    std::this_thread::sleep_for(std::chrono::milliseconds(test::effort(0, 10)));
    return true;
  };
  CHECK(masked.engine.stream(masked.prompt, options, dawdle).at(0).tokens == expected);
}

TEST_CASE("constrained and free requests share the grid kernel's steps, and each equals its run alone") {
  Masked masked;
  Masked::overlap(false);  // since the worker makes calls too
  const auto options_of = [&](int request) {
    Options options =
        masked.constrained({1, request % 3 == 2 ? 5 : 0, 1, static_cast<std::uint64_t>(request)});
    options.max_tokens = test::effort(3, 100) + request * test::effort(0, 9);
    if (request % 2 == 0) options.constraint = nullptr;
    options.repetition_penalty = request % 4 == 2 ? 1.3F : 1;
    return options;
  };
  const int requests = test::effort(3, 20);
  std::vector<Submission> submissions;
  submissions.reserve(requests);
  for (int request = 0; request < requests; ++request)
    submissions.push_back(masked.engine.submit(masked.prompt, options_of(request)));
  std::vector<Ids> together;
  together.reserve(requests);
  for (Submission& submission : submissions) together.push_back(submission.wait().at(0).tokens);
  for (int request = 0; request < requests; ++request) {
    CAPTURE(request);
    CHECK(together[request] == masked.engine.generate(masked.prompt, options_of(request)).at(0).tokens);
  }

  Masked::overlap(true);
  Options several = masked.constrained({1, 0, 1, 9});
  several.max_tokens = test::effort(6, 390);
  several.samples = test::effort(2, 11);
  const std::vector<Sample> samples = masked.engine.generate(masked.prompt, several);
  several.first_sample = std::exchange(several.samples, 1) - 1;
  CHECK(samples.back().tokens == masked.step_by_step(several));
}
