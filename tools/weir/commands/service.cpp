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

#include "ctrl/config/text_file.hpp"
#include "ctrl/log/log.hpp"
#include "dataplane/base/system_call.hpp"
#include "dataplane/base/text.hpp"

namespace weir::tools {
namespace {

Descriptor catch_signals(std::initializer_list<int> numbers) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : numbers) {
    // Under nohup, a hang-up comes from the terminal and asks for nothing.
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    if (number != SIGHUP || action.sa_handler != SIG_IGN) sigaddset(&signals, number);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  return must_open(signalfd(-1, &signals, SFD_CLOEXEC), "cannot catch signals");
}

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

Descriptor catch_stop_signals() { return catch_signals({SIGINT, SIGTERM}); }

int take_signal(const Descriptor& signals) {
  signalfd_siginfo info{};
  return read(signals.get(), &info, sizeof info) > 0 ? static_cast<int>(info.ssi_signo) : 0;
}

Descriptor catch_hangups() { return catch_signals({SIGHUP}); }

void serve_fabric(const std::string& file,
                  const std::function<Serve(const config::Fabric&)>& start) {
  config::Fabric fabric = config::load_fabric(file);
  log_to_standard_error();
  const Descriptor signals = catch_signals({SIGINT, SIGTERM, SIGHUP});  // Before any thread starts.
  raise_descriptor_limit();
  Serve serve = start(fabric);
  notify_service_manager("READY=1");
  for (serve(signals.get()); take_signal(signals) == SIGHUP; serve(signals.get())) {
    try {
      config::require_rereadable(file);
      config::Fabric changed = config::load_fabric(file);
      serve = nullptr;  // The new daemon needs the old one's sockets.
      serve = start(changed);
      fabric = std::move(changed);
      log_info("reloaded " + file);
    } catch (const std::exception& error) {
      if (!serve) serve = start(fabric);
      log_warning(fmt::format("the reload changed nothing: {}", error.what()));
    }
  }
  notify_service_manager("STOPPING=1");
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
