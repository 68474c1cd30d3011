// What a port needs of the kernel, where the two share a NIC, as on mlx5.
#pragma once

#include <optional>
#include <vector>

#include "ctrl/config/switch_config.hpp"
#include "ctrl/switch/daemon/machine.hpp"
#include "dataplane/dpdk/devargs.hpp"
#include "dataplane/socket/kernel_interface.hpp"

namespace weir::control {

// An untrusted virtual function may accept a MAC address or promiscuous mode, and go on filtering.
std::optional<Problem> need_of_trust(const Machine& machine, const config::Port& port);

class SharedNic {
 public:
  // Keeps references to all three.
  SharedNic(const Machine& machine, const KernelInterface& interface, const config::Port& port)
      : machine_(machine), interface_(interface), port_(port) {}

  // Whether the port takes only Weir's flows, and leaves ARP and all else to the kernel.
  static bool is_isolated(const config::Port& port) {
    return port.mode == config::PortMode::kEndpoint && !port.mac && !dpdk::is_bond(port.device);
  }

  // Why ranks would not reach the port, always or at times.
  std::vector<Problem> arp_problems() const;
  // What the kernel loses to a port that is not isolated.
  std::optional<Problem> kernels_loss() const;
  // Why ranks' RoCE would not reach the port.
  std::optional<Problem> roce_problem() const;

 private:
  const Machine& machine_;
  const KernelInterface& interface_;
  const config::Port& port_;
};

}  // namespace weir::control
