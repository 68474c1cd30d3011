#include "ctrl/switch/manage/link_watcher.hpp"

#include "ctrl/log/log.hpp"
#include "ctrl/switch/daemon/eal.hpp"
#include "ctrl/switch/daemon/threads.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/port/reopening_port.hpp"
#include "dataplane/runtime/dataplane.hpp"

namespace weir::control {
namespace {

constexpr int kLinkIntervalMs = 100;
constexpr Duration kReopenRetry = std::chrono::seconds(1);

}  // namespace

LinkWatcher::LinkWatcher(const config::SwitchConfig& config, pipeline::Dataplane& dataplane,
                         PortManager& ports)
    : dataplane_(dataplane),
      ports_(ports),
      thread_(start_dpdk_thread("weir-links", cpus_other_than(config.cpus), [this] { run(); })) {}

LinkWatcher::~LinkWatcher() { stop_.ring(); }

void LinkWatcher::run() {
  for (pollfd stop{stop_.descriptor(), POLLIN, 0}; poll(&stop, 1, kLinkIntervalMs) < 1;) {
    for (const auto& port : dataplane_.ports) {
      const auto guard = ports_.lock();
      port->check_link();
      auto* const reopening = dynamic_cast<pipeline::ReopeningPort*>(port.get());
      if (reopening != nullptr && reopening->is_lost()) recover(*reopening);
    }
  }
}

void LinkWatcher::recover(pipeline::ReopeningPort& port) {
  const std::string subject = "port " + dataplane_.topology.port(port.id()).name;
  const auto [entry, is_new] = outages_.try_emplace(port.id());
  Outage& outage = entry->second;
  if (is_new) {
    log_warning(fmt::format("{} has lost interface {}, and reopens when one has that name", subject,
                            port.interface()));
  }
  if (Clock::now() < outage.retry_at || !port.has_interface()) return;
  dataplane_.rcu.synchronize();
  const DpdkErrors errors;
  try {
    port.reopen();
    dataplane_.wake_cores();
    outages_.erase(entry);
    log_info(fmt::format("{} has reopened interface {}", subject, port.interface()));
  } catch (const std::exception& error) {
    outage.retry_at = Clock::now() + kReopenRetry;
    if (std::exchange(outage.logged_error, error.what()) == error.what()) return;
    log_warning(fmt::format("{} cannot reopen interface {}, and keeps trying: {}{}", subject,
                            port.interface(), error.what(), errors.suffix()));
  }
}

}  // namespace weir::control
