#include "microgpt_cuda/core/drafts.hpp"

#include <algorithm>
#include <memory>
#include <random>
#include <type_traits>
#include <vector>

#include "support/catch.hpp"

namespace {

namespace drafts = microgpt::detail::drafts;
using Ids = std::vector<int>;

static_assert(std::is_trivial_v<drafts::Memory>);

constexpr float gpu_row_cost = 0.05F;

struct Guesser {
  /// Into memory with no room to spare, so that a sanitizer sees a write past `most`.
  Ids guess(const Ids& context, int most, float row_cost = 0, float extra_cost = 0) const {
    const auto length = static_cast<int>(context.size());
    Ids ids(length + most, -1);
    std::copy(context.begin(), context.end(), ids.begin());
    const int match = drafts::best_match(ids.data(), length);
    const int count = drafts::guess(*memory, ids.data(), length, match, most, row_cost, extra_cost);
    return {ids.begin() + length, ids.begin() + length + count};
  }

  /// As if a model drew all but the first of `text`, one token a step.
  void read(const Ids& text) const {
    for (int length = 1; length < static_cast<int>(text.size()); ++length)
      drafts::learn(*memory, text.data(), length, drafts::best_match(text.data(), length), &text[length], 1);
  }

  std::unique_ptr<drafts::Memory> memory = std::make_unique<drafts::Memory>();
};

Ids laps(int count, int period) {
  Ids ids(count);
  for (int i = 0; i < count; ++i) ids[i] = i % period;
  return ids;
}

Ids noise(int count, unsigned vocabulary) {
  std::mt19937 generator(count);
  Ids ids(count);
  for (int& id : ids) id = static_cast<int>(generator() % vocabulary);
  return ids;
}

}  // namespace

TEST_CASE("a draft copies what followed the longest match, and then the latest") {
  const Guesser guesser;
  CHECK(guesser.guess({1, 2, 3, 4, 9, 2, 5, 1, 2}, 3) == Ids{3, 4, 9});
  CHECK(guesser.guess({1, 2, 3, 1, 2, 4, 5, 1, 2}, 2) == Ids{4, 5});
  CHECK(guesser.guess({1, 8, 2, 3, 7, 7, 2, 4, 1, 9, 2}, 1) == Ids{4});  // a match has no gaps
  CHECK(guesser.guess({7, 0, 1, 2, 3, 4, 5, 8, 0, 1, 2, 3, 4, 5, 9, 7, 0, 1, 2, 3, 4, 5}, 1) == Ids{9});
  CHECK(guesser.guess({1, 2, 1}, 5) == Ids{2, 1, 2, 1, 2});  // it runs on into its own guesses
  CHECK(guesser.guess({1, 2, 1}, 0).empty());
  CHECK(guesser.guess({0}, 7).empty());
  CHECK(guesser.guess({0, 1, 2}, 7).empty());
  const Ids same{4, 4};
  CHECK(drafts::rank_match(same.data(), 2, 0) == 0);
}

TEST_CASE("a draft recalls what the model drew after the last two tokens, or else the last one") {
  const Guesser guesser;
  guesser.read({1, 5, 0, 7});
  guesser.read({2, 5, 8});
  CHECK(guesser.guess({1, 5}, 7) == Ids{0, 7});
  CHECK(guesser.guess({3, 5}, 7) == Ids{8});
  for (const int follower : {6, 6, 6, 9}) guesser.read({4, follower});
  CHECK(guesser.guess({4}, 7) == Ids{6});  // one exception does not outvote a habit
  guesser.read({9, -1});
  CHECK(guesser.guess({9}, 7).empty());  // a failed draw
}

TEST_CASE("a step of several tokens teaches a draft each of them") {
  const Guesser guesser;
  const Ids ids{3, 4, 5, 6, 7};
  drafts::learn(*guesser.memory, ids.data(), 1, 0, &ids[1], 3);
  CHECK(guesser.guess({3}, 7) == Ids{4, 5, 6});
}

TEST_CASE("drafts back off where guesses fail, and come back where they would be right") {
  const Guesser guesser;
  const Ids text = noise(600, 200);
  const auto guesses_in_text = [&](float row_cost) {
    std::size_t count = 0;
    for (auto end = text.end() - 50; end != text.end(); ++end)
      count += guesser.guess({text.begin(), end}, 7, row_cost).size();
    return count;
  };
  CHECK(guesses_in_text(gpu_row_cost) >= 50);
  guesser.read({text.begin(), text.end() - 50});
  CHECK(guesses_in_text(gpu_row_cost) <= 5);
  CHECK(guesses_in_text(0) >= 50);
  guesser.read(laps(40, 5));
  CHECK(guesser.guess(laps(40, 5), 7, gpu_row_cost) == laps(7, 5));
}

TEST_CASE("a draft is as long as pays for its rows") {
  const Guesser guesser;  // which takes each guess to be right one time in three
  const Ids text = laps(20, 5);
  CHECK(guesser.guess(text, 7, 0.4F).empty());
  CHECK(guesser.guess(text, 7, 0.3F).size() == 1);
  CHECK(guesser.guess(text, 7, gpu_row_cost).size() == 2);
  CHECK(guesser.guess(text, 7, gpu_row_cost, 0.3F).size() == 2);  // 1.44 tokens in the time of 1.4
  CHECK(guesser.guess(text, 7, gpu_row_cost, 0.4F).empty());
}

TEST_CASE("a draft has no guess for a key that only shares a slot with a known one") {
  const Guesser guesser;
  constexpr int known = 3000;
  for (int id = 0; id < known; ++id) guesser.read({id, 1 << 19});
  int guesses = 0;
  for (int id = known; id < 2 * known; ++id) guesses += static_cast<int>(guesser.guess({id}, 1).size());
  CHECK(guesses == 0);
}
