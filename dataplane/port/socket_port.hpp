// A port made of kernel UDP sockets, one for each lane. It needs no root and no device.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "dataplane/aggregate/backlog.hpp"
#include "dataplane/port/port.hpp"
#include "dataplane/socket/error_queue.hpp"
#include "dataplane/socket/udp_batch.hpp"

namespace weir::pipeline {

class SocketPort final : public Port {
 public:
  // With a port of 0, it finds a free run of `lanes` ports.
  SocketPort(uint16_t id, uint32_t mtu, wire::Endpoint first, uint16_t lanes);

  uint32_t poll(uint16_t queue, Receiver& receiver, PortCounters& counters) override;
  uint32_t transmit(uint16_t queue, std::span<rte_mbuf*> frames, PortCounters& counters) override;
  uint32_t send_trains(uint16_t queue, const wire::Path& path,
                       std::span<const Train> trains) override;
  int arm(uint16_t queue) override { return sockets_[queue].get(); }
  uint32_t mtu_towards(const wire::Endpoint& peer) const override;
  void check_link() override;
  PortStatus status() const override;

 private:
  struct alignas(128) RxQueue {
    ReceiveBatch batch;
    aggregate::Backlog backlog;
    size_t poll_bytes = 0;  // Little enough that the backlog is judged in time.
    bool is_backlogged = false;
  };

  size_t send(SendBatch& batch, uint16_t lane);
  uint32_t send_from_one_lane(std::span<rte_mbuf*> frames, bool uses_gso, PortCounters& counters);

  wire::Ipv4 address_;
  std::vector<Descriptor> sockets_;
  std::vector<ErrorQueue> errors_;
  std::vector<RxQueue> rx_queues_;
  std::atomic<uint64_t> gso_refused_{0};  // Trains that left as single datagrams.
};

}  // namespace weir::pipeline
