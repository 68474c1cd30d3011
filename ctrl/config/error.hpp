#pragma once

#include <stdexcept>

namespace weir::config {

// A setting that cannot be used. From a file, the message starts with "FILE:LINE: ".
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace weir::config
