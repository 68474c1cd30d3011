// Messages and failures go to NCCL's own log.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "dataplane/base/text.hpp"
#include "nic/nccl/abi.hpp"

namespace weir::nccl {

class Failure : public std::runtime_error {
 public:
  template <typename... Parts>
  Failure(Result result, fmt::format_string<Parts...> text, Parts&&... parts)
      : std::runtime_error(fmt::format(text, std::forward<Parts>(parts)...)), result_(result) {}

  Result result() const { return result_; }

 private:
  Result result_;
};

void set_logger(Logger logger);
void inform(std::string_view text) noexcept;
void warn(std::string_view text) noexcept;

// Logs the exception that is being handled, and returns what NCCL calls it.
Result report_exception() noexcept;

// No exception may pass into NCCL.
template <typename Work>
Result guarded(Work work) noexcept {
  try {
    work();
    return Result::kSuccess;
  } catch (...) {
    return report_exception();
  }
}

// Before 2.26, NCCL's proxy repeats a failed call until the communicator is aborted. This gives it
// the first failure again, with no further work or warning.
class StickyFailure {
 public:
  template <typename Work>
  Result guard(Work work) noexcept {
    if (result_ == Result::kSuccess) result_ = guarded(work);
    return result_;
  }

 private:
  Result result_ = Result::kSuccess;
};

// Makes a table's entry of a function that throws.
template <auto Function, typename... Arguments>
Result entry(Arguments... arguments) {
  return guarded([&] { Function(arguments...); });
}

}  // namespace weir::nccl
