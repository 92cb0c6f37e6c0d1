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

/// What the grid kernel's refusal of a model must name. Null for a model that it must run.
inline const char* lacked_by_grid(const microgpt::Config& config) {
  if (config.format == microgpt::Format::w8 || config.format == microgpt::Format::w4g32)
    return name(*config.format);
  if (!config.own_layers.empty()) return "layer";
  if (config.embedding_scale != 1) return "embedding";
  if (config.logit_cap != 0) return "logit";
  return config.rotary && config.rotary->amplitude != 1 ? "RoPE" : nullptr;
}

/// This program's drivers that can run a model with `config`.
std::vector<NamedDriver> drivers_for(const microgpt::Config& config);

/// `thorough` on a real GPU. Elsewhere, and where MICROGPT_QUICK is set for a sanitizer, `quick`.
int effort(int quick, int thorough);

}  // namespace test
