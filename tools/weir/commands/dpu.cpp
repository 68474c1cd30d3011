// weir dpu: what a DPU's service runs before its switch, and after it.
#include <net/if.h>

#include <algorithm>
#include <iostream>
#include <memory>

#include "ctrl/config/switch_config.hpp"
#include "ctrl/switch/daemon/footprint.hpp"
#include "dataplane/base/text.hpp"
#include "nic/dpu/handover.hpp"
#include "tools/weir/commands/commands.hpp"
#include "tools/weir/launch/process.hpp"

namespace weir::tools {
namespace {

struct DpuOptions {
  std::string file;
  std::string record;
};

std::string output_of(const dpu::Command& command) {
  if (command.empty()) throw std::runtime_error("a command is empty");
  return launch::output_of({command});
}

// A NIC's driver shares its ports with the kernel, where they have the names that the file gives.
std::string interface_of(const config::Port& port) {
  const bool is_device = port.kind == config::PortKind::kDevice;
  const std::string& name = is_device ? port.name : port.device;
  if (if_nametoindex(name.c_str()) == 0) {
    throw std::runtime_error(
        fmt::format("there is no interface '{}': {}", name,
                    is_device ? "name each of a DPU's ports as `ip link` does" : "see `ip link`"));
  }
  return name;
}

int take(const DpuOptions& arguments) {
  const config::SwitchConfig config = config::load_switch_config(arguments.file);
  if (!config.dpu) throw std::runtime_error(arguments.file + " has no key 'dpu'");
  // The host is cut off while the ports are taken, so refuse first what would stop the switch.
  if (const auto obstacle = control::Footprint::on(control::Machine(), config).obstacle()) {
    throw std::runtime_error(obstacle->text());
  }
  std::vector<config::Port> ports = config.ports;
  std::erase_if(ports, [](const auto& port) { return port.mode != config::PortMode::kBridge; });
  std::vector<std::string> interfaces;
  std::ranges::transform(ports, std::back_inserter(interfaces), interface_of);

  const auto owners = dpu::take_ports(interfaces, arguments.record, output_of);
  for (size_t index = 0; index < owners.size(); ++index) {
    const dpu::PortOwner& owner = owners[index];
    std::cerr << interfaces[index]
              << (owner.name.empty() ? " is in no bridge, so nothing forwards on it after Weir"
                                     : " is taken from " + owner.name)
              << '\n';
    if (owner.mtu > ports[index].mtu) {
      std::cerr << "warning: " << interfaces[index] << " has an MTU of " << owner.mtu
                << ", and the switch will drop what is beyond the file's " << ports[index].mtu
                << '\n';
    }
  }
  return 0;
}

int release(const DpuOptions& arguments) {
  const bool were_taken = dpu::release_ports(arguments.record, output_of);
  std::cerr << (were_taken ? "the ports are given back\n" : "no ports were taken\n");
  return 0;
}

}  // namespace

Command dpu_command() {
  const auto arguments = std::make_shared<DpuOptions>();
  const Option record{"record", "FILE", "Where to keep how to give the ports back",
                      &arguments->record, true};
  Command dpu{.name = "dpu", .summary = "Hand a DPU's ports between its own bridge and the switch"};
  dpu.subcommands.push_back(
      {.name = "take",
       .summary = "Take a switch file's DPU ports out of Open vSwitch or a Linux bridge",
       .options = {{"-c,--config", "FILE", "The switch file", &arguments->file, true}, record},
       .run = [arguments](const auto&) { return take(*arguments); }});
  dpu.subcommands.push_back({.name = "release",
                             .summary = "Give them back as they were",
                             .options = {record},
                             .run = [arguments](const auto&) { return release(*arguments); }});
  return dpu;
}

}  // namespace weir::tools
