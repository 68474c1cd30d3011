// The server's side of a memif, for DPDK's client or any other.
//
// DPDK's own server unmaps a dead client's memory under the feet of a polling core, and forgets
// what was still in the ring. This one lets go under RCU once the ring is drained. It also lends
// frames instead of copying them, so a gradient is summed straight out of the rank's memory.
#pragma once

#include <atomic>
#include <cstdint>

#include "dataplane/aggregate/backlog.hpp"
#include "dataplane/memif/link.hpp"
#include "dataplane/port/port.hpp"

namespace weir::pipeline {

class MemifPort final : public Port {
 public:
  MemifPort(uint16_t id, uint32_t mtu, const wire::Mac& mac, uint16_t udp_port, const Pools& pools);

  // The control plane calls these. A link must outlive its detach() by a grace period.
  void attach(memif::Link& link);
  void detach();
  bool has_unread_frames() const;

  uint32_t poll(uint16_t queue, Receiver& receiver, PortCounters& counters) override;
  uint32_t transmit(uint16_t queue, std::span<rte_mbuf*> frames, PortCounters& counters) override;
  std::byte* reserve(uint16_t queue, uint32_t bytes) override;
  void publish(uint16_t queue) override;
  int arm(uint16_t queue) override;
  void disarm(uint16_t queue, bool was_readable) override;

 private:
  const Pools& pools_;
  std::atomic<memif::Link*> link_{nullptr};
  aggregate::Backlog backlog_{0};  // Of the inbound ring.
};

}  // namespace weir::pipeline
