// One of DPDK's Ethernet devices, as the switch and a rank's DPDK transport both set it up.
#pragma once

#include <rte_ethdev.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "dataplane/dpdk/capabilities.hpp"
#include "dataplane/dpdk/mtu_claim.hpp"
#include "dataplane/dpdk/page_pool.hpp"
#include "dataplane/wire/net/address.hpp"

namespace weir::dpdk {

inline constexpr uint16_t kDescriptors = 1024;  // For each queue, in each direction.

// Closed with its owner. Whatever the device refuses throws std::runtime_error.
class Ethdev {
 public:
  struct Settings {
    uint16_t queues = 1;
    uint32_t mtu = RTE_ETHER_MTU;
    std::optional<uint16_t> rx_descriptors;  // Else as near to kDescriptors as the device allows.
    bool is_isolated = false;                // It gets only what flow rules steer to it.
    bool uses_rss = false;
    bool sends_chains = false;
  };

  // Finds the device that DPDK's device arguments name, and probes it if need be.
  explicit Ethdev(const std::string& arguments);

  uint16_t id() const { return port_.id; }
  const std::string& name() const { return name_; }
  const Capabilities& capabilities() const { return capabilities_; }
  const std::vector<Ethdev>& members() const { return members_; }  // Of a bond.

  // Call these in this order. configure() turns on the checksum offloads that the device has.
  void configure(const Settings& settings);
  void start(rte_mempool* pool);

  // What configure() chose. The MTU is the kernel's, if that shares the NIC and has a larger one.
  uint32_t mtu() const { return mtu_; }
  uint16_t rx_descriptors() const { return rx_descriptors_; }
  wire::Mac mac() const;

  // Has a running device receive frames of this MTU. It never lowers one.
  void raise_mtu(uint32_t mtu);
  // Has it receive the frames for this address, or for all.
  void receive_for(const wire::Mac& mac);
  void receive_all();
  // Takes the link down or brings it up, and returns whether it could. It leaves up the link of
  // an interface that the kernel uses, which would lose its connections and routes.
  bool set_link(bool up);
  // Gives the kernel its MTU back, as closing does, for a device that is never closed.
  void release_mtu();

  // Call it with each poll of a queue. A bond sends its LACP frames only within a TX burst.
  void serve(uint16_t queue) const {
    if (speaks_lacp_) rte_eth_tx_burst(id(), queue, nullptr, 0);
  }

 private:
  struct Port {
    explicit Port(const std::string& arguments);
    Port(Port&& other) noexcept
        : id(std::exchange(other.id, RTE_MAX_ETHPORTS)), was_probed(other.was_probed) {}
    ~Port();

    uint16_t id = RTE_MAX_ETHPORTS;
    bool was_probed = false;
  };

  void join_members();
  void claim_mtu(uint32_t mtu);
  void tell_mtu(uint32_t mtu);
  int set_mac(const wire::Mac& mac);
  bool try_promiscuous();

  // The port uses the MTU, the pool and the members until it is closed.
  std::unique_ptr<MtuClaim> mtu_claim_;
  OwnedPool own_pool_{nullptr, &rte_mempool_free};
  std::vector<Ethdev> members_;
  Port port_;
  std::string name_;
  bool speaks_lacp_;
  Capabilities capabilities_;
  uint16_t queues_ = 0;
  uint32_t mtu_ = 0;
  uint16_t rx_descriptors_ = kDescriptors;
  uint16_t tx_descriptors_ = kDescriptors;
};

}  // namespace weir::dpdk
