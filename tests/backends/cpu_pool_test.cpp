#include <thread>
#include <vector>

#include "microgpt_cuda/backends/cpu/pool.hpp"
#include "microgpt_cuda/core/errors.hpp"
#include "support/catch.hpp"

using namespace microgpt;

TEST_CASE("a pool visits each item once, with threads only for long loops, and passes on what is thrown") {
  detail::cpu::Pool pool(4);
  std::vector<int> visits(1001);
  const auto visit = [&](int first, int end) {
    for (int i = first; i < end; ++i) ++visits[i];
  };
  for (int round = 0; round < 50; ++round) pool.split(1001, 1 << 20, visit);
  CHECK_THROWS_AS(pool.split(9, 1 << 20, [](int /*first*/, int /*end*/) { throw Error("no"); }), Error);
  pool.split(1001, 1 << 20, visit);
  CHECK(visits == std::vector<int>(1001, 51));

  std::vector<std::thread::id> threads;
  pool.split(1001, 1, [&](int /*first*/, int /*end*/) { threads.push_back(std::this_thread::get_id()); });
  CHECK(threads == std::vector{std::this_thread::get_id()});
}
