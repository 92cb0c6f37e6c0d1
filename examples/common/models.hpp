#pragma once

#include <string>

#include "microgpt_cuda/model/model.hpp"

namespace programs {

/// The names model, which is compiled into the program.
microgpt::Model bundled_model();

/// `microgpt::load`, for a caller that does not want to compile the JSON parser again.
microgpt::Model load_model(const std::string& path);

}  // namespace programs
