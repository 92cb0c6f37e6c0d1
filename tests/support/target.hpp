// What differs between the three test programs: the host's, the stand-in's and the GPU's.
#pragma once

#include <string>
#include <vector>

#include "microgpt_cuda/drivers/driver.hpp"

int run_catch(int argc, char** argv);

namespace test {

struct NamedDriver {
  std::string name;
  microgpt::DriverFactory make;
};

/// This program's drivers that can run a model with `config`.
std::vector<NamedDriver> drivers_for(const microgpt::Config& config);

/// `thorough` on a real GPU. Elsewhere, and where MICROGPT_QUICK is set for a sanitizer, `quick`.
int effort(int quick, int thorough);

inline bool is_thorough() { return effort(0, 1) == 1; }

}  // namespace test
