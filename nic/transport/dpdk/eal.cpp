#include "nic/transport/dpdk/eal.hpp"

#include <rte_errno.h>
#include <rte_log.h>
#include <sched.h>
#include <unistd.h>

#include <cstdio>
#include <iterator>
#include <mutex>
#include <sstream>
#include <vector>

#include "dataplane/base/text.hpp"
#include "dataplane/dpdk/eal.hpp"
#include "nic/transport/error.hpp"

namespace weir::host {
namespace {

constexpr size_t kLogBytes = 400;
constexpr uint64_t kMemoryMib = 40;  // For DPDK itself, and again for each queue.

struct Log {
  std::mutex mutex;
  std::string text;
};

// The log is never destroyed, since DPDK's threads outlive static destructors.
Log& kept_log() {
  static auto* const log = new Log;
  return *log;
}

ssize_t keep(void* /*cookie*/, const char* text, size_t size) {
  Log& log = kept_log();
  const std::lock_guard lock(log.mutex);
  for (const char c : std::string_view(text, size)) log.text += c == '\n' ? ' ' : c;
  if (log.text.size() > kLogBytes) log.text.erase(0, log.text.size() - kLogBytes);
  return static_cast<ssize_t>(size);
}

std::vector<std::string> eal_arguments(const EthdevAddress& address, uint16_t queues) {
  std::istringstream users(address.eal_arguments);
  dpdk::EalArguments arguments({std::istream_iterator<std::string>(users), {}});
  arguments.add("--no-telemetry", {"--telemetry"});
  arguments.add("--log-level=*:warning");
  arguments.add(fmt::format("--file-prefix=weir-host-{}", getuid()));
  if (!arguments.names_lcores()) arguments.add(fmt::format("--lcores=0@{}", sched_getcpu()));
  const std::vector<std::string> hardware = dpdk::hardware_in(address.device);
  arguments.allow(hardware);
  // A virtual device does no DMA, so it needs neither hugepages nor privileges.
  if (arguments.has({"--no-huge"}) || (hardware.empty() && !arguments.names_hugepages())) {
    arguments.use_ordinary_memory((queues + 1U) * kMemoryMib);
  } else {
    arguments.use_hugepages();
  }
  return arguments.words();
}

}  // namespace

void start_eal(const EthdevAddress& address, uint16_t queues) {
  static const int error = [&] {
    FILE* const programs = rte_log_get_stream();
    FILE* stream = fopencookie(nullptr, "w", {.write = keep});
    if (stream != nullptr) rte_openlog_stream(stream);
    const int outcome = dpdk::init_eal(eal_arguments(address, queues));
    // The program uses DPDK itself, and has started it. So the log is its own too.
    if (outcome == EALREADY) rte_openlog_stream(programs);
    return outcome == EALREADY ? 0 : outcome;
  }();
  if (error != 0) {
    throw Error(WEIR_ERR_TRANSPORT,
                fmt::format("DPDK did not start: {}. {}`weir doctor` checks this machine.",
                            rte_strerror(error), eal_log()));
  }
}

std::string eal_log() {
  Log& log = kept_log();
  const std::lock_guard lock(log.mutex);
  return log.text;
}

}  // namespace weir::host
