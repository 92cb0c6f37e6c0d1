// Where a driver runs, and what it says of itself.
#pragma once

#include <optional>
#include <string>
#include <tuple>

struct CUstream_st;  // what cudaStream_t points to

namespace microgpt {

/// Where a driver runs.
struct Placement {
  std::optional<int> device;      ///< the calling thread's current GPU if not given
  CUstream_st* stream = nullptr;  ///< one of the driver's own if null; else it must outlive the driver
  int threads = 0;                ///< of the CPU driver; 0 is one for each core that the process may use
};

/// What is running, for people to read.
struct DriverInfo {
  std::string driver;  ///< "cpu", "naive", "graph" or "persistent"
  std::string kernel;  ///< the persistent driver's, else empty
  std::string gpu;     ///< its name, or empty on the CPU
  std::string reason;  ///< why this was chosen, where it was not asked for by name
  std::string notice;  ///< what has slowed it down and can be mended, if anything
};

/// Such as "persistent driver, folded kernel, on NVIDIA H100".
inline std::string describe(const DriverInfo& info) {
  return info.driver + " driver" + (info.kernel.empty() ? "" : ", " + info.kernel + " kernel") +
         (info.gpu.empty() ? "" : ", on " + info.gpu) +
         (info.reason.empty() ? "" : " (" + info.reason + ")") +
         (info.notice.empty() ? "" : "; " + info.notice);
}

namespace detail {

inline bool same(const DriverInfo& a, const DriverInfo& b) {
  return std::tie(a.driver, a.kernel, a.gpu, a.reason, a.notice) ==
         std::tie(b.driver, b.kernel, b.gpu, b.reason, b.notice);
}

}  // namespace detail
}  // namespace microgpt
