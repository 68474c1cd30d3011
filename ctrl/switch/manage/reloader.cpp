#include "ctrl/switch/manage/reloader.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <stdexcept>

#include "ctrl/config/text_file.hpp"
#include "ctrl/log/log.hpp"

namespace weir::control {
namespace {

// Returns `fixed` with those of the given settings that can change while a switch runs.
config::SwitchConfig with_live(config::SwitchConfig fixed, jobs::Policy policy,
                               const std::vector<config::Port>& ports,
                               std::vector<config::Route> routes) {
  // The pools were sized by these three.
  policy.memory_bytes = fixed.aggregation.memory_bytes;
  policy.max_chunk_bytes = fixed.aggregation.max_chunk_bytes;
  policy.max_jobs = std::min(policy.max_jobs, fixed.aggregation.max_jobs);
  fixed.aggregation = std::move(policy);
  for (size_t id = 0; id < std::min(ports.size(), fixed.ports.size()); ++id) {
    fixed.ports[id].mtu = ports[id].mtu;
    fixed.ports[id].queue = ports[id].queue;
  }
  fixed.routes = std::move(routes);
  return fixed;
}

std::string list_of_keys(const std::vector<std::string>& keys) {
  constexpr ptrdiff_t kMostShown = 20;
  const ptrdiff_t shown = std::min(std::ssize(keys), kMostShown);
  return fmt::format(
      "{}{}", fmt::join(keys.begin(), keys.begin() + shown, ", "),
      shown < std::ssize(keys) ? fmt::format(" and {} more", std::ssize(keys) - shown) : "");
}

}  // namespace

std::vector<std::string> Reloader::reload() {
  const std::lock_guard lock(mutex_);
  try {
    if (loaded_.file.empty()) throw std::runtime_error("the switch was started with no file");
    config::require_rereadable(loaded_.file);
    std::vector<std::string> changed = apply(config::load_switch_config(loaded_.file));
    has_last_failed_ = false;
    log_info(fmt::format("reloaded {}: {}", loaded_.file,
                         changed.empty() ? "nothing differs" : list_of_keys(changed)));
    return changed;
  } catch (const std::exception& error) {
    has_last_failed_ = true;
    const std::string cause = fmt::format("the reload changed nothing: {}", error.what());
    log_warning(cause);
    throw std::runtime_error(cause);
  }
}

std::vector<std::string> Reloader::apply(const config::SwitchConfig& wanted) {
  const std::vector<std::string> fixed =
      differences(with_live(loaded_, wanted.aggregation, wanted.ports, wanted.routes), wanted);
  if (!fixed.empty()) throw std::runtime_error("a restart is needed for " + list_of_keys(fixed));

  const std::vector<config::Port> ports = ports_.settings();
  std::vector<std::string> changed =
      differences(with_live(loaded_, jobs_.policy(), ports, tables_.static_routes()), wanted);
  ports_.set_all(wanted.ports);
  try {
    tables_.set_routes(wanted.routes);
  } catch (const std::exception&) {
    ports_.set_all(ports);
    throw;
  }
  jobs_.set_policy(wanted.aggregation);
  return changed;
}

}  // namespace weir::control
