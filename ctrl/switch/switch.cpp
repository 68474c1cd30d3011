#include "ctrl/switch/switch.hpp"

#include "ctrl/switch/control_thread.hpp"
#include "ctrl/switch/daemon/workers.hpp"
#include "ctrl/switch/manage/link_watcher.hpp"
#include "ctrl/switch/net/network_service.hpp"

namespace weir {

Switch::Switch(const config::SwitchConfig& config, const std::vector<std::string>& eal_arguments,
               const control::PortMaker& make_port)
    : config_(config::resolve(config)),
      assembly_(config_, eal_arguments, make_port),
      network_(
          std::make_unique<control::NetworkService>(config_, *assembly_.dataplane, started_at_)),
      jobs_(config_, *assembly_.dataplane, network_->paths()),
      ports_(config_, *assembly_.dataplane, jobs_),
      tables_(config_, *assembly_.dataplane, *network_),
      statistics_(config_, assembly_, ports_, jobs_),
      captures_(*assembly_.dataplane),
      devices_(*assembly_.dataplane, ports_),
      reloader_(config::resolve(config), jobs_, ports_, tables_),
      workers_(std::make_unique<control::Workers>(*assembly_.dataplane, config_.cpus)),
      control_(std::make_unique<control::ControlThread>(config_, *assembly_.dataplane, jobs_,
                                                        *network_)),
      links_(std::make_unique<control::LinkWatcher>(config_, *assembly_.dataplane, ports_)) {}

Switch::~Switch() = default;

config::SwitchConfig Switch::config() const {
  config::SwitchConfig current = config_;
  current.aggregation = jobs_.policy();
  current.ports = ports_.settings();
  current.routes = tables_.static_routes();
  return current;
}

int Switch::stop_descriptor() const { return control_->drained_descriptor(); }

void Switch::await_progress() const {
  control_->await_round();
  assembly_.dataplane->await_round();
}

}  // namespace weir
