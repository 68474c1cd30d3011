#include "dataplane/nodes/aggregator.hpp"

#include <algorithm>
#include <cstddef>

#include "dataplane/wire/net/frame.hpp"

namespace weir::pipeline {
namespace {

// The device adds the rest to the pseudo-header's sum.
void leave_checksum_to_device(rte_mbuf& frame, uint32_t link_bytes) {
  std::byte* const ip = bytes_of(frame).data() + link_bytes;
  wire::store(ip + sizeof(wire::Ipv4Header) + offsetof(wire::UdpHeader, checksum),
              wire::fold(wire::load<wire::Ipv4Header>(ip).pseudo_sum()));
  frame.ol_flags |= RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_UDP_CKSUM;
  frame.tx_offload = rte_mbuf_tx_offload(link_bytes, sizeof(wire::Ipv4Header), 0, 0, 0, 0, 0);
}

bool sums_in_software(const Port& port) {
  return port.traits().tx_checksum == Port::TxChecksum::kSoftware;
}

}  // namespace

Lane::Lane(Core& core)
    : core_(core),
      pools_(core.dataplane.pools),
      has_faults_(core.dataplane.settings.faults.any()),
      inbound_(core.dataplane.settings.faults, 2U * core.id),
      outbound_(core.dataplane.settings.faults, 2U * core.id + 1),
      roce_(core, *this) {}

void Lane::deliver(const Datagram& datagram) {
  const aggregate::Verdict verdict =
      core_.dataplane.trees.receive(core_.id, datagram.bytes, datagram.marked, *this);
  core_.counters.ports[datagram.path.port].count(verdict);
  if (verdict == aggregate::Verdict::kForControl) {
    core_.post_to_control(note_for(datagram), pools_.copy(datagram.bytes));
  }
}

void Lane::raise(const aggregate::Fault& fault) {
  Packet message = pools_.allocate(sizeof fault);
  if (message) wire::store(bytes_of(*message).data(), fault);
  core_.post_to_control({.errand = Errand::kFault}, std::move(message));
}

void Lane::send(const wire::Path& path, const wire::Header& header, wire::Bytes body) {
  body = wire::encode_body(header, body);
  if (roce::Connection* const connection = roce_.connection_for(path, header)) {
    return roce_.send(*connection, header, body);
  }
  send_copy(path, wire::encode(header), body);
}

void Lane::send_result(const wire::Path& path, const wire::Header& header,
                       aggregate::Buffer payload, uint32_t bytes) {
  if (roce::Connection* const connection = roce_.connection_for(path, header)) {
    return roce_.send_result(*connection, header, payload, bytes);
  }
  const wire::Bytes result(payload.data, bytes);
  if (send_in_place(path, header, result)) return;
  const wire::HeaderBytes head = wire::encode(header);
  if (bytes < Pools::kShareFromBytes) {
    send_copy(path, head, result);
    return;
  }

  const Port& port = *core_.dataplane.ports[path.port];
  rte_mbuf& slot = Pools::slot_of(payload);
  const bool shares = port.traits().sends_chains && claim_chain(slot, Note::Chain::kPayload);
  Packet frame = make_frame(path, head, shares ? wire::Bytes() : result);
  if (!frame) return;
  if (shares) chain(*frame, slot, bytes);

  uint64_t sum = 0;
  if (sums_in_software(port)) {
    std::optional<uint16_t>& payload_sum = note_of(slot).payload_sum;
    if (!payload_sum) payload_sum = wire::sum_bytes(result);
    sum = wire::sum_words(head) + *payload_sum;
  }
  finish_and_send(path, std::move(frame), sum);
}

// With no mbuf, and while the result is still in the nearest cache.
bool Lane::send_in_place(const wire::Path& path, const wire::Header& header, wire::Bytes result) {
  const Port& port = *core_.dataplane.ports[path.port];
  const auto datagram_bytes = static_cast<uint32_t>(wire::kHeaderBytes + result.size());
  if (has_faults_ || port.traits().tx_checksum != Port::TxChecksum::kNone ||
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
  // Last, since it reads the headers back, and their stores have to land first.
  core_.stamp(path.port, {frame, datagram + datagram_bytes});
  return true;
}

void Lane::send_copy(const wire::Path& path, wire::Bytes head, wire::Bytes tail) {
  Packet frame = make_frame(path, head, tail);
  if (!frame) return;
  const wire::Bytes datagram = bytes_of(*frame).subspan(wire::udp_headers_bytes(path.vlan));
  const bool sums = sums_in_software(*core_.dataplane.ports[path.port]);
  finish_and_send(path, std::move(frame), sums ? wire::sum_bytes(datagram) : 0);
}

// Leaves the start of the frame for finish_and_send() to fill in.
Packet Lane::make_frame(const wire::Path& path, wire::Bytes head, wire::Bytes tail) {
  const uint32_t start = wire::udp_headers_bytes(path.vlan);
  Packet frame = pools_.allocate(start + head.size() + tail.size());
  if (frame) {
    std::copy(tail.begin(), tail.end(),
              std::copy(head.begin(), head.end(), bytes_of(*frame).data() + start));
  } else {
    core_.count(path.port, Drop::kNoBuffer);
  }
  return frame;
}

void Lane::finish_and_send(const wire::Path& path, Packet frame, uint64_t datagram_sum) {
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
    leave_checksum_to_device(*frame, link_bytes);
  }
  transmit(path.port, std::move(frame));
}

void Lane::receive_with_faults(const Datagram& datagram) {
  const FaultInjector::Fate fate = inbound_.decide();
  if (fate.duplicated) {
    core_.counters.count(Event::kInjectedDuplicate);
    dispatch(datagram);
  }
  if (fate.lost) {
    core_.count(datagram.path.port, Drop::kInjectedLossIn);
  } else if (Packet copy = fate.held ? pools_.copy(datagram.bytes) : nullptr) {
    core_.counters.count(Event::kInjectedReorder);
    note_of(*copy) = note_for(datagram);
    inbound_.hold(std::move(copy), core_.now);
  } else {
    dispatch(datagram);
  }
  release_inbound();
}

void Lane::send_with_faults(uint16_t port, Packet frame) {
  const FaultInjector::Fate fate = outbound_.decide();
  if (Packet copy = fate.duplicated ? pools_.copy(*frame) : nullptr) {
    core_.counters.count(Event::kInjectedDuplicate);
    core_.transmit(port, std::move(copy));
  }
  if (fate.lost) {
    core_.count(port, Drop::kInjectedLossOut);
  } else if (fate.held) {
    core_.counters.count(Event::kInjectedReorder);
    note_of(*frame).path.port = port;
    outbound_.hold(std::move(frame), core_.now);
  } else {
    core_.transmit(port, std::move(frame));
  }
  release_outbound();
}

void Lane::release_inbound() {
  inbound_.release(core_.now, [this](Packet held) { dispatch(datagram_in(*held)); });
}

void Lane::release_outbound() {
  outbound_.release(core_.now, [this](Packet held) {
    const uint16_t port = note_of(*held).path.port;
    core_.transmit(port, std::move(held));
  });
}

void Lane::release_held() {
  if (!has_faults_) return;
  release_inbound();
  release_outbound();
}

}  // namespace weir::pipeline
