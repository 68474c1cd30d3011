// Builds the UDP frames in which one core's datagrams leave, from that core's UDP port.
#pragma once

#include <array>
#include <cstdint>

#include "dataplane/aggregate/io.hpp"
#include "dataplane/nodes/fault_injector.hpp"
#include "dataplane/wire/net/frame.hpp"

namespace weir::pipeline {

class UdpSender {
 public:
  UdpSender(Core& core, FaultInjector& faults) : core_(core), pools_(core.pools), faults_(faults) {}

  // Sends a copy of the datagram, which is `head` and then `tail`.
  void send(const wire::Path& path, wire::Bytes head, wire::Bytes tail);
  // Where the port allows, all frames of a result share its slot's buffer and checksum.
  void send_result(const wire::Path& path, const wire::Header& header, aggregate::Buffer payload,
                   uint32_t bytes);

  // Sends many results along one path. While they all leave in the next burst, it writes their
  // Ethernet, IP and UDP headers only once, and stamps them without parsing them again.
  class Run {
   public:
    Run(UdpSender& sender, const wire::Path& path);
    // The port's stamp, or null. The caller puts it into each header.
    const wire::Telemetry* hop() const { return hop_; }
    void send_result(const wire::Header& header, aggregate::Buffer payload, uint32_t bytes);

   private:
    UdpSender& sender_;
    const wire::Path& path_;
    const Port& port_;
    EgressQueue* queue_ = nullptr;  // Null if the port has no use for a run.
    const wire::Telemetry* hop_ = nullptr;
    uint32_t payload_bytes_ = 0;  // What `headers_` is for.
    std::array<std::byte, wire::udp_headers_bytes(1)> headers_{};
  };

 private:
  bool send_in_place(const wire::Path& path, const wire::Header& header, wire::Bytes result);
  Packet make_frame(const wire::Path& path, size_t head_bytes, wire::Bytes tail);
  void finish_and_send(const wire::Path& path, Packet frame, uint64_t datagram_sum);

  Core& core_;
  const Pools& pools_;
  FaultInjector& faults_;
};

}  // namespace weir::pipeline
