#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "common/drivers.hpp"
#include "microgpt_cuda/drivers/folded.cuh"
#include "microgpt_cuda/drivers/thread.cuh"
#include "microgpt_cuda/drivers/warp.cuh"
#include "support/target.hpp"

namespace test {

std::vector<NamedDriver> drivers_for(const microgpt::Config& config) {
  using namespace microgpt;
  using Ragged = Shape<1, 24, 2, 5, 7, 40>;  // the shapes of two fixtures, as a user would instantiate them
  using Odd = Shape<2, 15, 3, 11, 37, 22>;
  std::vector<NamedDriver> drivers{{"naive", programs::driver_named("naive")},
                                   {"graph", programs::driver_named("graph")}};
  if (detail::beyond_microgpt(config) != nullptr) {
    drivers.push_back({"grid", programs::grid_driver_with({{0, 60}})});  // long enough for a sanitizer
    if (MICROGPT_REAL_GPU)
      drivers.push_back({"auto", programs::driver_named("auto")});  // else it is the graph
    return drivers;
  }
  drivers.push_back({"block", programs::driver_named("persistent", "block")});
  if (MicroShape::fits(config)) {
    drivers.push_back({"warp", programs::driver_named("persistent", "warp")});
    drivers.push_back({"folded", programs::driver_named("persistent", "folded")});
    drivers.push_back({"thread", programs::driver_named("persistent", "thread")});
  } else if (Ragged::fits(config)) {
    drivers.push_back({"warp", warp_driver<Ragged>});
    drivers.push_back({"folded", folded_driver<Ragged>});
    drivers.push_back({"thread", thread_driver<Ragged>});
  } else if (Odd::fits(config)) {
    drivers.push_back({"warp", warp_driver<Odd>});
  }
  return drivers;
}

int effort(int quick, int thorough) {
  return MICROGPT_REAL_GPU && std::getenv("MICROGPT_QUICK") == nullptr ? thorough : quick;
}

}  // namespace test

int main(int argc, char** argv) {
  constexpr int skipped = 77;  // ctest's SKIP_RETURN_CODE, unless MICROGPT_REQUIRE_GPU is on
  for (int i = 1; i < argc; ++i) {
    if (std::string_view(argv[i]).rfind("--list", 0) == 0) return run_catch(argc, argv);
  }
  if (const auto reason = programs::why_no_gpu()) {
    std::printf("This test needs a GPU: %s\n", reason->c_str());
    return skipped;
  }
  return run_catch(argc, argv);
}
