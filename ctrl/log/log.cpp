#include "ctrl/log/log.hpp"

#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>

#include <array>
#include <cstdio>
#include <mutex>

namespace weir {
namespace {

class ErrorSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  void divert(std::function<bool(std::string_view)> take) {
    const std::lock_guard lock(mutex_);
    take_ = std::move(take);
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    if (!take_ || !take_({line.data(), line.size()}))
      std::fwrite(line.data(), 1, line.size(), stderr);
  }
  void flush_() override {}

  std::function<bool(std::string_view)> take_;
};

const std::shared_ptr<ErrorSink>& error_sink() {
  static const auto kSink = std::make_shared<ErrorSink>();
  return kSink;
}

}  // namespace

void log_to_standard_error() {
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("switch", error_sink()));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %l: %v");
}

void set_log_level(LogLevel level) {
  constexpr std::array kLevels = {spdlog::level::warn, spdlog::level::info, spdlog::level::debug};
  spdlog::set_level(kLevels.at(static_cast<size_t>(level)));
}

void divert_log(std::function<bool(std::string_view line)> take) {
  error_sink()->divert(std::move(take));
}

void log_debug(std::string_view line) { spdlog::debug(line); }
void log_info(std::string_view line) { spdlog::info(line); }
void log_warning(std::string_view line) { spdlog::warn(line); }

}  // namespace weir
