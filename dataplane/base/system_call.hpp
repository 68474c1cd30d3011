// Turns the failure of a system call into an exception.
#pragma once

#include <cerrno>
#include <string>
#include <system_error>

#include "dataplane/base/descriptor.hpp"

namespace weir {

[[noreturn]] inline void throw_errno(const std::string& what) {
  throw std::system_error(errno, std::generic_category(), what);
}

// Passes on a system call's result, or throws "cannot ACTION: cause" if it is negative.
template <typename Result>
Result checked(Result result, const std::string& action) {
  const int error = errno;
  if (result < 0) throw std::system_error(error, std::generic_category(), "cannot " + action);
  return result;
}

inline Descriptor must_open(int result, const char* failure) {
  if (result < 0) throw_errno(failure);
  return Descriptor(result);
}

}  // namespace weir
