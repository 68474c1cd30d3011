#include "nic/nccl/log.hpp"

#include <weir/weir.hpp>

#include <atomic>

#include "nic/transport/error.hpp"

namespace weir::nccl {
namespace {

constexpr unsigned long kInitAndNet = 1 | 16;

std::atomic<Logger> nccl_logger;

void write_line(LogLevel level, std::string_view text) {
  if (const Logger logger = nccl_logger.load(std::memory_order_relaxed)) {
    logger(level, kInitAndNet, "libnccl-net-weir", 0, "NET/Weir : %.*s",
           static_cast<int>(text.size()), text.data());
  }
}

Result result_for(weir_status status) {
  switch (status) {
    case WEIR_ERR_ARGUMENT:
    case WEIR_ERR_MISMATCH:
      return Result::kInvalidUsage;
    case WEIR_ERR_SYSTEM:
    case WEIR_ERR_TRANSPORT:
      return Result::kSystemError;
    default:
      return Result::kRemoteError;
  }
}

Result logged(const std::exception& error, Result result) {
  warn(error.what());
  return result;
}

}  // namespace

void set_logger(Logger logger) { nccl_logger.store(logger, std::memory_order_relaxed); }
void inform(std::string_view text) noexcept { write_line(LogLevel::kInfo, text); }
void warn(std::string_view text) noexcept { write_line(LogLevel::kWarn, text); }

Result report_exception() noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    return logged(failure, failure.result());
  } catch (const weir::Error& error) {
    return logged(error, result_for(error.status()));
  } catch (const host::Error& error) {
    return logged(error, result_for(error.status()));
  } catch (const std::exception& error) {
    return logged(error, Result::kSystemError);
  }
}

}  // namespace weir::nccl
