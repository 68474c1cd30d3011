#include "tools/weir/commands/service.hpp"

#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstddef>
#include <cstdlib>
#include <vector>

#include "dataplane/base/system_call.hpp"
#include "dataplane/base/text.hpp"

namespace weir::tools {
namespace {

rlimit descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit;
}

bool can_open(size_t count) {
  std::vector<Descriptor> held;
  while (held.size() < count) {
    if (!held.emplace_back(eventfd(0, EFD_CLOEXEC))) return false;
  }
  return true;
}

}  // namespace

void raise_descriptor_limit() {
  const rlim_t most = descriptor_limit().rlim_max;
  const rlimit raised{most, most};
  setrlimit(RLIMIT_NOFILE, &raised);
}

void require_spare_descriptors(size_t count) {
  if (can_open(count)) return;
  raise_descriptor_limit();
  if (can_open(count)) return;
  throw std::runtime_error(
      fmt::format("the limit of {} open files leaves fewer than the {} more that are needed: raise "
                  "`ulimit -n`, or LimitNOFILE in a systemd unit",
                  descriptor_limit().rlim_max, count));
}

Descriptor catch_stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  return must_open(signalfd(-1, &signals, SFD_CLOEXEC), "cannot catch signals");
}

int watchdog_interval_ms() {
  const char* const variable = std::getenv("WATCHDOG_USEC");
  const uint64_t limit_us = variable == nullptr ? 0 : std::strtoull(variable, nullptr, 10);
  return limit_us == 0 ? -1 : static_cast<int>(std::clamp<uint64_t>(limit_us / 4000, 1, INT_MAX));
}

void notify_service_manager(std::string_view state) {
  const char* const variable = std::getenv("NOTIFY_SOCKET");
  const std::string_view path = variable == nullptr ? "" : variable;
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof address.sun_path) return;
  path.copy(address.sun_path, path.size());
  if (path.front() == '@') address.sun_path[0] = '\0';
  const Descriptor sender(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sendto(sender.get(), state.data(), state.size(), MSG_NOSIGNAL,
         reinterpret_cast<const sockaddr*>(&address),
         static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size()));
}

}  // namespace weir::tools
