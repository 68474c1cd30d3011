#include "dataplane/nodes/udp_sender.hpp"

#include <algorithm>

#include "dataplane/dpdk/checksum.hpp"
#include "dataplane/wire/net/frame.hpp"

namespace weir::pipeline {
namespace {

bool sums_in_software(const Port& port) {
  return port.traits().tx_checksum == Port::TxChecksum::kSoftware;
}

}  // namespace

void UdpSender::send_result(const wire::Path& path, const wire::Header& header,
                            aggregate::Buffer payload, uint32_t bytes) {
  const wire::Bytes result(payload.data, bytes);
  if (send_in_place(path, header, result)) return;
  if (bytes < Pools::kShareFromBytes) return send(path, wire::encode(header), result);

  const Port& port = *core_.dataplane.ports[path.port];
  rte_mbuf& slot = SlotAllocator::mbuf_of(payload);
  const bool shares = port.traits().sends_chains && claim_chain(slot, Metadata::Chain::kPayload);
  Packet frame = make_frame(path, wire::kHeaderBytes, shares ? wire::Bytes() : result);
  if (!frame) return;
  std::byte* const head = bytes_of(*frame).data() + wire::udp_headers_bytes(path.vlan);
  wire::encode(header, head);
  if (shares) chain(*frame, slot, bytes);

  uint64_t sum = 0;
  if (sums_in_software(port)) {
    std::optional<uint16_t>& payload_sum = metadata_of(slot).payload_sum;
    if (!payload_sum) payload_sum = wire::sum_bytes(result);
    sum = wire::sum_bytes({head, wire::kHeaderBytes}) + *payload_sum;
  }
  finish_and_send(path, std::move(frame), sum);
}

UdpSender::Run::Run(UdpSender& sender, const wire::Path& path)
    : sender_(sender), path_(path), port_(*sender.core_.dataplane.ports[path.port]) {
  const Port::Traits& traits = port_.traits();
  if (sender.faults_.is_on() || traits.lends_room || !traits.sends_chains ||
      sums_in_software(port_)) {
    return;
  }
  queue_ = sender.core_.own_queue(path.port);
  if (queue_ != nullptr) hop_ = queue_->unqueued_stamp(sender.core_.now);
}

void UdpSender::Run::send_result(const wire::Header& header, aggregate::Buffer payload,
                                 uint32_t bytes) {
  Core& core = sender_.core_;
  const uint32_t start = wire::udp_headers_bytes(path_.vlan);
  const uint32_t datagram_bytes = wire::kHeaderBytes + bytes;
  if (queue_ == nullptr || bytes < Pools::kShareFromBytes ||
      wire::kIpUdpBytes + datagram_bytes > port_.mtu() ||
      !queue_->is_idle(start + datagram_bytes) ||
      !claim_chain(SlotAllocator::mbuf_of(payload), Metadata::Chain::kPayload)) {
    return sender_.send_result(path_, header, payload, bytes);
  }
  Packet frame = sender_.pools_.small.allocate(start + wire::kHeaderBytes);
  if (!frame) return core.count(path_.port, Drop::kNoBuffer);
  if (std::exchange(payload_bytes_, bytes) != bytes) {
    wire::write_udp_headers(headers_.data(), path_, port_.traits().udp_port + core.id,
                            datagram_bytes);
  }
  wire::store(bytes_of(*frame).data(), headers_);
  wire::encode(header, bytes_of(*frame).data() + start);
  chain(*frame, SlotAllocator::mbuf_of(payload), bytes);
  if (port_.traits().tx_checksum == Port::TxChecksum::kOffload) {
    dpdk::offload_udp_checksum(*frame, wire::link_bytes(path_.vlan));
  }
  set_arrival(*frame, core.arrival_port, core.now);
  queue_->push_stamped(std::move(frame));
}

// Writes the frame straight into the port, with no mbuf, while the result is still in L1 cache.
bool UdpSender::send_in_place(const wire::Path& path, const wire::Header& header,
                              wire::Bytes result) {
  const Port& port = *core_.dataplane.ports[path.port];
  const auto datagram_bytes = static_cast<uint32_t>(wire::kHeaderBytes + result.size());
  if (faults_.is_on() || port.traits().tx_checksum != Port::TxChecksum::kNone ||
      wire::kIpUdpBytes + datagram_bytes > port.mtu()) {
    return false;
  }
  std::byte* const frame =
      core_.reserve(path.port, wire::udp_headers_bytes(path.vlan) + datagram_bytes);
  if (frame == nullptr) return false;
  wire::encode(header, frame + wire::udp_headers_bytes(path.vlan));
  std::byte* const datagram =
      wire::write_udp_headers(frame, path, port.traits().udp_port + core_.id, datagram_bytes);
  std::copy(result.begin(), result.end(), datagram + wire::kHeaderBytes);
  // Stamp last. Stamping reads the headers back, and would stall on stores that are too recent.
  core_.stamp(path.port, {frame, datagram + datagram_bytes});
  return true;
}

void UdpSender::send(const wire::Path& path, wire::Bytes head, wire::Bytes tail) {
  Packet frame = make_frame(path, head.size(), tail);
  if (!frame) return;
  const std::span datagram = bytes_of(*frame).subspan(wire::udp_headers_bytes(path.vlan));
  std::copy(head.begin(), head.end(), datagram.data());
  const bool sums = sums_in_software(*core_.dataplane.ports[path.port]);
  finish_and_send(path, std::move(frame), sums ? wire::sum_bytes(datagram) : 0);
}

// The caller fills in the datagram's head, and finish_and_send() the headers before it.
Packet UdpSender::make_frame(const wire::Path& path, size_t head_bytes, wire::Bytes tail) {
  const uint32_t start = wire::udp_headers_bytes(path.vlan) + head_bytes;
  Packet frame = pools_.allocate(start + tail.size());
  if (frame) {
    std::copy(tail.begin(), tail.end(), bytes_of(*frame).data() + start);
  } else {
    core_.count(path.port, Drop::kNoBuffer);
  }
  return frame;
}

void UdpSender::finish_and_send(const wire::Path& path, Packet frame, uint64_t datagram_sum) {
  const Port& port = *core_.dataplane.ports[path.port];
  const uint32_t link_bytes = wire::link_bytes(path.vlan);
  if (frame->pkt_len > link_bytes + port.mtu()) {
    core_.count(path.port, Drop::kTooBig);
    return;
  }
  wire::write_udp_headers(bytes_of(*frame).data(), path, port.traits().udp_port + core_.id,
                          frame->pkt_len - wire::udp_headers_bytes(path.vlan),
                          sums_in_software(port) ? std::optional(datagram_sum) : std::nullopt);
  if (port.traits().tx_checksum == Port::TxChecksum::kOffload) {
    dpdk::offload_udp_checksum(*frame, link_bytes);
  }
  faults_.transmit(path.port, std::move(frame));
}

}  // namespace weir::pipeline
