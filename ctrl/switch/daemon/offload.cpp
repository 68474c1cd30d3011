#include "ctrl/switch/daemon/offload.hpp"

#include <algorithm>
#include <stdexcept>

#include "ctrl/log/log.hpp"
#include "ctrl/switch/daemon/eal.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/port/device_port.hpp"

namespace weir::control {
namespace {

std::unique_ptr<pipeline::Bypass> make_bypass(const config::SwitchConfig& config,
                                              const pipeline::Dataplane& dataplane) {
  const auto device_of = [&](const std::string& name) {
    const auto port = std::ranges::find(config.ports, name, &config::Port::name);
    const auto* const opened = dynamic_cast<const pipeline::DevicePort*>(
        dataplane.ports[port - config.ports.begin()].get());
    if (opened == nullptr || opened->traits().behind_kernel) {
      throw std::runtime_error(fmt::format("port {} is not a NIC's", name));
    }
    return opened->device();
  };
  const uint16_t uplink = device_of(config.dpu->uplink);
  std::vector<pipeline::Bypass::Host> hosts;
  for (const auto& [port, macs] : config.dpu->hosts) hosts.push_back({device_of(port), macs});
  return std::make_unique<pipeline::Bypass>(uplink, hosts, dataplane.topology.bridge_mac());
}

}  // namespace

std::unique_ptr<pipeline::Bypass> start_offload(const config::SwitchConfig& config,
                                                const pipeline::Dataplane& dataplane) {
  using Offload = config::Dpu::Offload;
  if (!config.dpu || config.dpu->offload == Offload::kOff) return nullptr;
  const DpdkErrors errors;  // Keeps a refusal that is dealt with out of the log.
  try {
    auto bypass = make_bypass(config, dataplane);
    log_info(
        fmt::format("the host's other traffic stays in hardware, by {} rules", bypass->rules()));
    return bypass;
  } catch (const std::runtime_error& error) {
    if (config.dpu->offload == Offload::kOn) {
      throw std::runtime_error(
          fmt::format("dpu.offload is on, but {}{}; with auto, software forwards instead",
                      error.what(), errors.aside()));
    }
    log_info(fmt::format("software forwards the host's other traffic: {}", error.what()));
    return nullptr;
  }
}

}  // namespace weir::control
