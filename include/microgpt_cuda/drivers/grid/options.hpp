// Kept for programs that include this path.
#pragma once

#include "microgpt_cuda/backends/grid/options.hpp"
