#include "ctrl/switch/daemon/shared_nic.hpp"

#include <algorithm>
#include <array>

#include "dataplane/base/text.hpp"

namespace weir::control {

std::optional<Problem> need_of_trust(const Machine& machine, const config::Port& port) {
  const auto is_function = [&](const std::string& nic) {
    return machine.has(device_folder(nic) + "/physfn");
  };
  if ((!port.mac && port.mode != config::PortMode::kBridge) ||
      std::ranges::none_of(config::hardware_of(port), is_function)) {
    return std::nullopt;
  }
  return Problem{fmt::format("port {} is a virtual function, and hears nothing for other MAC "
                             "addresses unless it is trusted",
                             port.name),
                 "as root: ip link set PF vf NUMBER trust on spoofchk off"};
}

std::optional<Problem> SharedNic::kernels_loss() const {
  const std::vector<wire::Ipv4> addresses = interface_.addresses();
  if (is_isolated(port_) || addresses.empty()) return std::nullopt;
  return Problem{fmt::format("port {} takes the traffic of {}, so the kernel is cut off at {}",
                             port_.name, interface_.name(), wire::to_string(addresses[0])),
                 "to share the NIC, make the port a plain endpoint with that address, and no mac"};
}

std::vector<Problem> SharedNic::arp_problems() const {
  if (!is_isolated(port_) || !port_.address) return {};
  const std::string& name = interface_.name();
  std::vector<Problem> problems;
  if (!interface_.has(port_.address->address)) {
    problems.push_back(
        {fmt::format("port {} leaves ARP to the kernel, with which it shares the NIC, and {} lacks "
                     "its address",
                     port_.name, name),
         fmt::format("as root: ip address add {} dev {}", wire::to_string(*port_.address), name)});
  }
  // By default, Linux answers on any interface for the addresses of all.
  const auto is_set = [&](const std::string& interface, const char* setting) {
    return std::ranges::any_of(std::array{std::string("all"), interface}, [&](const auto& scope) {
      return machine_.number(fmt::format("/proc/sys/net/ipv4/conf/{}/{}", scope, setting)) > 0;
    });
  };
  for (const KernelInterface& other : KernelInterface::all_in(*port_.address)) {
    if (other.name() == name || is_set(other.name(), "arp_ignore") ||
        is_set(other.name(), "arp_filter")) {
      continue;
    }
    problems.push_back(
        {fmt::format("{} is on the network of port {}, and may answer ARP for it with the wrong "
                     "MAC address",
                     other.name(), port_.name),
         "as root: sysctl -w net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2"});
  }
  return problems;
}

// mlx5 gives an RDMA port a table of GIDs only while RoCE is enabled on its function.
std::optional<Problem> SharedNic::roce_problem() const {
  const std::string device = fmt::format("/sys/class/net/{}/device", interface_.name());
  const auto has_gids = [&](const std::string& rdma) {
    return machine_.has(fmt::format("{}/infiniband/{}/ports/1/gids/0", device, rdma));
  };
  if (std::ranges::none_of(machine_.names(device + "/infiniband"), has_gids)) return std::nullopt;
  return Problem{
      fmt::format("port {} {} no verbs ranks, since the kernel has RoCE on {}", port_.name,
                  is_isolated(port_) ? "takes" : "may hear", interface_.name()),
      fmt::format("for those, as root: devlink dev param set pci/{0} name enable_roce value false "
                  "cmode driverinit; devlink dev reload pci/{0}",
                  machine_.link(device))};
}

}  // namespace weir::control
