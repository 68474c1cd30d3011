// Builds the UDP frames in which one core's datagrams leave, from that core's UDP port.
#pragma once

#include <cstdint>

#include "dataplane/aggregate/io.hpp"
#include "dataplane/nodes/fault_injector.hpp"

namespace weir::pipeline {

class UdpSender {
 public:
  UdpSender(Core& core, FaultInjector& faults)
      : core_(core), pools_(core.dataplane.pools), faults_(faults) {}

  // Sends a copy of the datagram, which is `head` and then `tail`.
  void send(const wire::Path& path, wire::Bytes head, wire::Bytes tail);
  // Where the port allows, all frames of a result share its slot's buffer and checksum.
  void send_result(const wire::Path& path, const wire::Header& header, aggregate::Buffer payload,
                   uint32_t bytes);

 private:
  bool send_in_place(const wire::Path& path, const wire::Header& header, wire::Bytes result);
  Packet make_frame(const wire::Path& path, size_t head_bytes, wire::Bytes tail);
  void finish_and_send(const wire::Path& path, Packet frame, uint64_t datagram_sum);

  Core& core_;
  const Pools& pools_;
  FaultInjector& faults_;
};

}  // namespace weir::pipeline
