#include "microgpt_cuda/drivers/cpu.hpp"
#include "support/target.hpp"

namespace test {

std::vector<NamedDriver> drivers_for(const microgpt::Config& /*config*/) {
  return {{"cpu", microgpt::cpu_driver}};
}

int effort(int quick, int /*thorough*/) { return quick; }

}  // namespace test

int main(int argc, char** argv) { return run_catch(argc, argv); }
