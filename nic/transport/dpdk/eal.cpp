#include "nic/transport/dpdk/eal.hpp"

#include <rte_dev.h>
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
constexpr unsigned kMemoryMib = 32;  // For DPDK itself, and again for each queue.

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

bool is_virtual(const std::string& device) { return device.starts_with("net_"); }

std::vector<std::string> eal_arguments(const EthdevAddress& address, uint16_t queues) {
  std::vector<std::string> arguments = {"weir", "--no-telemetry", "--log-level=*:warning",
                                        fmt::format("--file-prefix=weir-host-{}", getuid())};
  // A virtual device does no DMA, so it needs neither hugepages nor privileges.
  if (is_virtual(address.device)) {
    arguments.insert(arguments.end(), {"--no-pci", "--no-huge", "--no-shconf", "-m",
                                       std::to_string((queues + 1U) * kMemoryMib)});
  } else {
    arguments.insert(arguments.end(), {"--in-memory", "-a", address.device});
  }
  arguments.push_back(fmt::format("--lcores=0@{}", sched_getcpu()));
  std::istringstream extra(address.eal_arguments);
  arguments.insert(arguments.end(), std::istream_iterator<std::string>(extra), {});
  return arguments;
}

}  // namespace

void start_eal(const EthdevAddress& address, uint16_t queues) {
  static const int error = [&] {
    FILE* stream = fopencookie(nullptr, "w", {.write = keep});
    if (stream != nullptr) rte_openlog_stream(stream);
    return dpdk::init_eal(eal_arguments(address, queues));
  }();
  // EALREADY: the program uses DPDK itself, and has started it.
  if (error != 0 && error != EALREADY) {
    throw Error(WEIR_ERR_TRANSPORT,
                fmt::format("DPDK did not start: {}. {}`weir doctor` checks this machine.",
                            rte_strerror(error), eal_log()));
  }
  // Ignore the result, since the device may be probed already. The caller checks that its port
  // exists.
  (void)rte_dev_probe(address.device.c_str());
}

std::string eal_log() {
  Log& log = kept_log();
  const std::lock_guard lock(log.mutex);
  return log.text;
}

}  // namespace weir::host
