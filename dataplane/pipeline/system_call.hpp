// Turns the failure of a system call into an exception.
#pragma once

#include <cerrno>
#include <string>
#include <system_error>

#include "dataplane/wire/descriptor.hpp"

namespace weir::pipeline {

[[noreturn]] inline void throw_errno(const std::string& what) {
  throw std::system_error(errno, std::generic_category(), what);
}

inline Descriptor must_open(int result, const char* failure) {
  if (result < 0) throw_errno(failure);
  return Descriptor(result);
}

}  // namespace weir::pipeline
