// What sets one kind of NIC apart from another. Each rule is from the source of DPDK's driver.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>

#include "dataplane/wire/net/address.hpp"

namespace weir::test {

struct NicModel {
  // What it does with a MAC address that it is given.
  enum class NewMac : uint8_t { kTakes, kUnsupported, kRefuses, kRefusesSilently };

  const char* driver = "net_fake";
  uint16_t queues = 8;
  size_t flow_rules = 64;  // It refuses any more.
  bool has_rss = true;
  bool counts_rx_descriptors = true;
  uint16_t max_descriptors = 4096;
  wire::Mac mac{{2, 0, 0, 0, 0, 0xfa}};
  NewMac new_mac = NewMac::kTakes;
  bool has_promiscuous_mode = true;
  bool feigns_promiscuous_mode = false;
  bool configures_mtu = true;  // Otherwise it learns the MTU only from rte_eth_dev_set_mtu().
  bool offloads_checksums = false;
  bool passes_unfinished_checksums = false;  // It flags them as NONE, once it has the offload.
  // It fills only a multiple of this much of a buffer, and chains the rest of a frame. With 0 it
  // fills a power of two.
  uint16_t buffer_unit = 1;
  // The kernel's interface on the same NIC. Its MTU is the NIC's, and it gets the frames that the
  // port does not take. Only such a NIC can be isolated.
  std::string kernel_interface;

  // mlx5_traffic_enable() adds no unicast or broadcast rule for an isolated port, and
  // mlx5_dev_configure() gives the kernel's interface the configured MTU, since DPDK 22.11.6.
  static NicModel mlx5(std::string interface) {
    return {
        .driver = "mlx5_pci", .offloads_checksums = true, .kernel_interface = std::move(interface)};
  }
  // ena_dev_ops has mtu_set, but nothing for addresses, promiscuous mode, flows or a ring's depth.
  static NicModel ena() {
    return {.driver = "net_ena",
            .flow_rules = 0,
            .counts_rx_descriptors = false,
            .new_mac = NewMac::kUnsupported,
            .has_promiscuous_mode = false,
            .configures_mtu = false,
            .offloads_checksums = true};
  }
  // ixgbevf_dev_promiscuous_enable() fails if the host does not allow it, and ixgbevf_dev_rx_init()
  // gives the hardware a buffer's size in KiB.
  static NicModel virtual_function() {
    return {.driver = "net_ixgbe_vf",
            .flow_rules = 0,
            .has_promiscuous_mode = false,
            .offloads_checksums = true,
            .buffer_unit = 1024};
  }
  // A host that has given an untrusted function its address refuses any other, and grants
  // promiscuous mode in name only. iavf_dev_set_default_mac_addr() passes the refusal on.
  static NicModel untrusted_iavf() {
    return {.driver = "net_iavf", .new_mac = NewMac::kRefuses, .feigns_promiscuous_mode = true};
  }
  // ixgbevf_set_default_mac_addr() drops it, though ixgbevf_add_mac_addr() does not.
  static NicModel untrusted_ixgbevf() {
    return {.driver = "net_ixgbe_vf",
            .new_mac = NewMac::kRefusesSilently,
            .feigns_promiscuous_mode = true};
  }
  // em_rctl_bsize() knows only powers of two.
  static NicModel e1000() {
    return {.driver = "net_e1000_em",
            .queues = 1,
            .flow_rules = 0,
            .has_rss = false,
            .offloads_checksums = true,
            .buffer_unit = 0};
  }
  // virtio_rx_offload() flags a frame whose sender left the checksum undone.
  static NicModel virtio() {
    return {.driver = "net_virtio",
            .flow_rules = 0,
            .counts_rx_descriptors = false,
            .offloads_checksums = true,
            .passes_unfinished_checksums = true};
  }
};

}  // namespace weir::test
