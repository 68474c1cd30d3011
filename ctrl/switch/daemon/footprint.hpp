// The memory that a switch takes, and whether a machine has it. The switch, `weir doctor` and
// `weir dpu take` all go by this.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "ctrl/config/switch_config.hpp"
#include "ctrl/switch/daemon/machine.hpp"

namespace weir::control {

struct Footprint {
  static Footprint on(const Machine& machine, const config::SwitchConfig& config);

  // The size of DPDK's heap on ordinary memory. If a NIC uses it, all of it is locked.
  uint64_t heap_bytes() const;
  // Why the switch cannot start, if it cannot.
  std::optional<Problem> obstacle() const;

  config::Hugepages hugepages = config::Hugepages::kAuto;
  uint64_t table_bytes = 0;
  uint64_t pool_bytes = 0;
  uint64_t hugepage_bytes = 0;      // For both, on all nodes, with what pages and drivers waste.
  bool devices_use_pools = false;   // The pools must then be on DPDK's heap.
  std::string port_without_iommu;   // If there is one, only hugepages will do.
  std::optional<Problem> shortage;  // Of hugepages.
};

}  // namespace weir::control
