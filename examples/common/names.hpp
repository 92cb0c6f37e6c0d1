#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "microgpt_cuda/model/strings.hpp"

namespace programs {

/// Throws an ArgumentError unless `given` is one of `names`.
inline void require_one_of(const char* what, const std::string& given,
                           const std::vector<std::string>& names) {
  namespace detail = microgpt::detail;
  if (std::find(names.begin(), names.end(), given) != names.end()) return;
  throw microgpt::ArgumentError(detail::message(what, " is ", detail::quote(given), ", but must be one of ",
                                                detail::quote_some(names)));
}

}  // namespace programs
