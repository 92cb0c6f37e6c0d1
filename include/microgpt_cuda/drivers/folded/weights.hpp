// Kept for programs that include this path.
#pragma once

#include "microgpt_cuda/micro/folded/weights.hpp"
