// A failure inside libweir. The C API turns it into a status and weir_last_error().
#pragma once

#include <weir/weir.h>

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

namespace weir::host {

class Error : public std::runtime_error {
 public:
  Error(weir_status status, const std::string& what) : std::runtime_error(what), status_(status) {}

  // With errno's meaning after `what`.
  static Error from_errno(weir_status status, const std::string& what) {
    return {status, what + ": " + std::generic_category().message(errno)};
  }

  weir_status status() const { return status_; }

 private:
  weir_status status_;
};

}  // namespace weir::host
