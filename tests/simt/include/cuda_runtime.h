// Stands in for CUDA's header when the host compiler builds the kernels. See ../README.md.
#pragma once

#include "simt/device.hpp"
#include "simt/runtime.hpp"
