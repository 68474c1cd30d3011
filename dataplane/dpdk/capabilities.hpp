// What one of DPDK's Ethernet devices can do.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "dataplane/socket/kernel_interface.hpp"

namespace weir::dpdk {

// What DPDK does not report, or reports wrongly. Nothing else goes by a driver's name.
struct Quirks {
  bool holds_sender_back = false;  // A full ring makes its sender wait, and loses nothing.
  bool ignores_mtu = false;        // It carries whatever fits its buffers, whatever it claims.
  bool is_shared_memory = false;   // Nothing can damage a frame. Its peer may bring only one ring.
  bool needs_page_buffers = false;
  bool filters_only_on_request = false;  // If it has no promiscuous mode, it has no filter either.
  bool restarts_for_mtu = false;         // A new MTU frees its rings under the cores.
  bool hides_refused_mac = false;        // It reports success even if its host refuses the address.
};

struct Capabilities {
  // Throws std::runtime_error.
  static Capabilities of(uint16_t port);

  // The NIC stays the kernel's, and DPDK has queues on it, as with mlx5.
  bool shares_nic() const { return kernel && !is_virtual; }
  // The kernel is between the port and the wire, as with af_packet, af_xdp and tap.
  bool is_behind_kernel() const { return kernel && is_virtual; }

  std::string driver;
  Quirks quirks;
  std::optional<KernelInterface> kernel;
  bool is_virtual = false;
  bool is_representor = false;
  bool is_in_bond = false;
  bool has_link_interrupt = false;
  uint16_t queues = 1;  // In each direction.
  uint32_t max_mtu = 0;
  bool verifies_checksums = false;
  bool fills_checksums = false;
  bool sends_chains = false;
  uint64_t rss_fields = 0;  // Of those that suit IP traffic.
};

}  // namespace weir::dpdk
