#include "dataplane/nodes/roce_framer.hpp"

#include <algorithm>
#include <cstring>

namespace weir::pipeline {
namespace {

// GCC 12 makes a slow loop of std::ranges::copy from const bytes.
std::byte* put(std::byte* to, wire::Bytes bytes) {
  return std::copy(bytes.begin(), bytes.end(), to);
}

// Writes the pad and the ICRC after a payload, given the CRC's register at its end.
void write_tail(const wire::Crc& crc, std::byte* end, uint32_t pad, uint32_t state) {
  if (pad != 0) {
    wire::store(end, uint32_t{0});
    state = crc.update(state, {end, pad});
  }
  wire::store(end + pad, ~state);
}

// A result's frames to all children share their payload, and would need a third segment for the
// ICRC. Instead, each frame's `balance` field is set so that the CRC's register is 0 where the
// payload starts. All frames then have the same ICRC, which is computed once and kept behind the
// payload.
void balance(const wire::Crc& crc, std::byte* payload) {
  static_assert(wire::kBalancedBytes ==
                    wire::kRoceOverheadBytes - wire::kIcrcBytes + sizeof(roce::Head) &&
                wire::kBalanceBack == sizeof(wire::RingPrefix::balance) + wire::kHeaderBytes);
  wire::store(payload - wire::kBalanceBack, crc.balance(payload - wire::kBalancedBytes));
}

void append_icrc(const wire::Crc& crc, rte_mbuf& slot, wire::Bytes payload, uint32_t state) {
  write_tail(crc, static_cast<std::byte*>(slot.buf_addr) + payload.size(),
             wire::pad_for(payload.size()), state);
  metadata_of(slot).has_icrc = true;
}

// Returns the payload, pad and ICRC that balanced frames share.
wire::Bytes shared_part(const wire::Crc& crc, rte_mbuf& slot, wire::Bytes payload) {
  if (!metadata_of(slot).has_icrc) append_icrc(crc, slot, payload, crc.update(0, payload));
  return {payload.data(), payload.size() + wire::pad_for(payload.size()) + wire::kIcrcBytes};
}

// The first copy computes the ICRC as it goes.
void copy_shared_part(const wire::Crc& crc, rte_mbuf& slot, wire::Bytes payload, std::byte* to) {
  size_t copied = 0;
  if (!metadata_of(slot).has_icrc) {
    append_icrc(crc, slot, payload, crc.copy(to, payload));
    copied = payload.size();
  }
  put(to + copied, shared_part(crc, slot, payload).subspan(copied));
}

}  // namespace

void RoceFramer::send(const Outgoing& packet) {
  const auto& [connection, headers, head, body, part] = packet;
  const wire::Path& path = connection.path;
  const Port& port = *core_.dataplane.ports[path.port];
  const uint32_t packet_bytes = wire::roce_packet_bytes(headers.op, head.size() + part.size());
  if (packet_bytes > port.mtu()) return core_.count(path.port, Drop::kTooBig);
  if (headers.service == wire::Service::kNotification) core_.counters.count(Event::kCnpSent);
  const uint32_t frame_bytes = wire::link_bytes(path.vlan) + packet_bytes;

  auto* slot = static_cast<rte_mbuf*>(body.handle);
  const bool is_whole_result = part.size() >= Pools::kShareFromBytes &&
                               part.size() == body.bytes.size() && slot->pool == pools_.slots.get();
  if (!is_whole_result) slot = nullptr;

  if (std::byte* const room = faults_.is_on() ? nullptr : core_.reserve(path.port, frame_bytes)) {
    write_in_place(room, packet, slot);
  } else if (slot != nullptr && port.traits().sends_chains &&
             claim_chain(*slot, Metadata::Chain::kWithIcrc)) {
    send_chained(packet, frame_bytes, *slot);
  } else {
    send_copy(packet, frame_bytes, slot);
  }
}

[[gnu::noinline, gnu::flatten]] void RoceFramer::write_in_place(std::byte* room,
                                                                const Outgoing& packet,
                                                                rte_mbuf* slot) {
  write_rest(room, write_start(room, packet), packet, slot);
}

[[gnu::noinline]] void RoceFramer::send_copy(const Outgoing& packet, uint32_t frame_bytes,
                                             rte_mbuf* slot) {
  const uint16_t port = packet.connection.path.port;
  Packet frame = pools_.allocate(frame_bytes);
  if (!frame) return core_.count(port, Drop::kNoBuffer);
  std::byte* const start = bytes_of(*frame).data();
  write_rest(start, write_start(start, packet), packet, slot);
  faults_.transmit(port, std::move(frame));
}

// Writes the headers and the packet's head, and returns where they end.
inline std::byte* RoceFramer::write_start(std::byte* frame, const Outgoing& packet) const {
  const wire::Path& path = packet.connection.path;
  const uint8_t traffic_class =
      packet.headers.service == wire::Service::kNotification
          ? core_.dataplane.settings.roce.cnp_dscp << 2 | wire::kEcnCapable
          : packet.connection.traffic_class;
  std::byte* const payload = wire::write_roce_headers(
      frame, path, core_.dataplane.ports[path.port]->traits().udp_port + core_.id, traffic_class,
      packet.headers, packet.head.size() + packet.part.size());
  if (packet.head.size() == sizeof(roce::Head)) [[likely]] {
    std::memcpy(payload, packet.head.data(), sizeof(roce::Head));  // A known size needs no call.
    return payload + sizeof(roce::Head);
  }
  return put(payload, packet.head);
}

// Writes the rest of the frame. `slot` is null unless the packet holds a whole result.
inline void RoceFramer::write_rest(std::byte* frame, std::byte* rest, const Outgoing& packet,
                                   rte_mbuf* slot) {
  if (slot != nullptr) [[likely]] {
    copy_shared_part(crc_, *slot, packet.part, rest);
    return balance(crc_, rest);
  }
  const std::byte* const ip = frame + wire::link_bytes(packet.connection.path.vlan);
  const wire::Bytes part = packet.part;
  std::byte* const end = put(rest, part);
  const bool shares_crc = batch_ != 0 && !part.empty() && part.size() % 4 == 0;
  write_tail(crc_, end, wire::pad_for(part.size()),
             shares_crc ? crc_.skip(crc_.of_packet({ip, rest}), part.size()) ^ crc_of(part)
                        : crc_.of_packet({ip, end}));
}

[[gnu::noinline]] uint32_t RoceFramer::crc_of(wire::Bytes part) {
  // Fibonacci hashing, since slots lie at regular distances.
  PartCrc& known = part_crcs_[reinterpret_cast<uintptr_t>(part.data()) * 0x9e3779b97f4a7c15 >> 56];
  if (known.batch != batch_ || known.part.data() != part.data() ||
      known.part.size() != part.size()) {
    known = {part, batch_, crc_.update(0, part)};
  }
  return known.state;
}

[[gnu::noinline]] void RoceFramer::send_chained(const Outgoing& packet, uint32_t frame_bytes,
                                                rte_mbuf& slot) {
  const wire::Path& path = packet.connection.path;
  const size_t shared_bytes = shared_part(crc_, slot, packet.part).size();
  Packet frame = pools_.allocate(frame_bytes - shared_bytes);
  if (!frame) return core_.count(path.port, Drop::kNoBuffer);
  std::byte* const start = bytes_of(*frame).data();
  balance(crc_, write_start(start, packet));
  chain(*frame, slot, shared_bytes);
  faults_.transmit(path.port, std::move(frame));
}

}  // namespace weir::pipeline
