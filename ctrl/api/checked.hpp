#pragma once

#include <cerrno>
#include <string>
#include <system_error>

namespace weir::api {

// Passes on a system call's result, or throws "cannot ACTION: cause" if it is negative.
inline int checked(int result, const std::string& action) {
  const int error = errno;
  if (result < 0) throw std::system_error(error, std::generic_category(), "cannot " + action);
  return result;
}

}  // namespace weir::api
