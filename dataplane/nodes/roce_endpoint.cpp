#include "dataplane/nodes/roce_endpoint.hpp"

#include <algorithm>
#include <utility>

namespace weir::pipeline {
namespace {

using roce::Verdict;

Drop drop_for(Verdict verdict) {
  switch (verdict) {
    case Verdict::kWrongService:
      return Drop::kBadRoceHeader;
    case Verdict::kDuplicate:
      return Drop::kRoceDuplicate;
    case Verdict::kOutOfSequence:
      return Drop::kRoceOutOfSequence;
    case Verdict::kNotReady:
      return Drop::kRoceNotReady;
    case Verdict::kInvalidRequest:
      return Drop::kRoceInvalidRequest;
    case Verdict::kAccessError:
      return Drop::kRoceAccessError;
    default:
      return Drop::kRoceFailed;
  }
}

wire::Header with_mark(wire::Header header) {
  header.flags |= wire::kCongested;
  return header;
}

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
void balance(const wire::Crc& crc, const std::byte* ip, std::byte* payload) {
  constexpr int32_t kBack = sizeof(wire::RingPrefix::balance) + wire::kHeaderBytes;
  wire::store(payload - kBack, crc.skip(crc.of_packet({ip, payload}), -kBack));
}

// Returns the payload, pad and ICRC that balanced frames share.
wire::Bytes shared_part(const wire::Crc& crc, rte_mbuf& slot, wire::Bytes payload) {
  const uint32_t pad = wire::pad_for(payload.size());
  if (!std::exchange(metadata_of(slot).has_icrc, true)) {
    write_tail(crc, static_cast<std::byte*>(slot.buf_addr) + payload.size(), pad,
               crc.update(0, payload));
  }
  return {payload.data(), payload.size() + pad + wire::kIcrcBytes};
}

}  // namespace

RoceEndpoint::RoceEndpoint(Core& core, FaultInjector& faults)
    : core_(core),
      faults_(faults),
      pools_(core.dataplane.pools),
      table_(*core.dataplane.queue_pairs),
      ns_per_cycle_(1e9 / static_cast<double>(rte_get_tsc_hz())) {
  to_flush_.reserve(roce::Table::kCapacity);
  timed_.reserve(roce::Table::kCapacity);
}

std::optional<Datagram> RoceEndpoint::receive(const Datagram& packet) {
  const uint16_t port = packet.path.port;
  wire::RocePacket parsed;
  if (!wire::parse_roce(packet.bytes, parsed)) return drop(port, Drop::kBadRoceHeader);
  const size_t covered = packet.bytes.size() - wire::kIcrcBytes;
  if (~crc_.of_packet(packet.bytes.first(covered)) !=
      wire::load<uint32_t>(&packet.bytes[covered])) {
    return drop(port, Drop::kBadIcrc);
  }
  // Check the lane again, because a memif peer may have changed the number after steering.
  roce::Connection* const connection = roce::Table::lane_of(parsed.queue_pair) == core_.id
                                           ? table_.find(parsed.queue_pair)
                                           : nullptr;
  if (connection == nullptr || connection->peer != packet.path.remote.address) {
    return drop(port, Drop::kUnknownQueuePair);
  }

  if (!connection->has_path) [[unlikely]] {
    connection->path = packet.path;
    connection->path.remote.port = wire::kRocePort;
    connection->has_path = true;
  }
  mark_for_flush(*connection);
  sender_ = connection;
  wire::Bytes message;
  const Verdict verdict =
      connection->queue_pair.receive(parsed, packet.marked, now(), *this, message);
  if (verdict == Verdict::kMessage) [[likely]] {
    core_.counters.count(Event::kRoceMessageIn);
    const bool marked = std::exchange(connection->is_marked, false) || packet.marked;
    return Datagram{connection->udp_path, core_.id, marked, message};
  }
  if (verdict == Verdict::kTaken) {
    connection->is_marked |= packet.marked && wire::is_write(parsed.op);
  } else if (verdict == Verdict::kNotification) {
    core_.counters.count(Event::kCnpReceived);
    connection->is_congested = true;
  } else {
    core_.count(port, drop_for(verdict));
  }
  return std::nullopt;
}

void RoceEndpoint::send_result(roce::Connection& connection, const wire::Header& header,
                               aggregate::Buffer payload, uint32_t bytes) {
  rte_mbuf* const slot = bytes == 0 ? nullptr : &Pools::slot_of(payload);
  if (post(connection, header, {{payload.data, bytes}, slot}) && slot != nullptr) {
    rte_mbuf_refcnt_update(slot, 1);
  }
}

void RoceEndpoint::send(roce::Connection& connection, const wire::Header& header,
                        wire::Bytes body) {
  if (body.empty()) {
    post(connection, header, {});
    return;
  }
  Packet copy = pools_.copy(body);
  if (!copy || is_low(*copy->pool)) return core_.count(connection.path.port, Drop::kNoBuffer);
  const roce::Body kept{bytes_of(*copy), copy.release()};
  if (!post(connection, header, kept)) release_body(kept);
}

bool RoceEndpoint::post(roce::Connection& connection, const wire::Header& header,
                        const roce::Body& body) {
  mark_for_flush(connection);
  // Verbs hide a packet's ECN bits from the rank, so the next result carries the mark as a flag.
  const bool adds_mark = connection.is_congested && (header.type == wire::Type::kResult ||
                                                     header.type == wire::Type::kDirectResult);
  if (!connection.queue_pair.post(
          adds_mark ? wire::encode(with_mark(header)) : wire::encode(header), body)) {
    core_.count(connection.path.port, Drop::kRoceRingFull);
    return false;
  }
  core_.counters.count(Event::kRoceMessageOut);
  if (adds_mark) connection.is_congested = false;
  return true;
}

void RoceEndpoint::mark_for_flush(roce::Connection& connection) {
  if (!std::exchange(connection.awaits_flush, true)) to_flush_.push_back(connection.number);
}

void RoceEndpoint::transmit() {
  if (core_.now >= deadline_) {
    deadline_ = kNoDeadline;
    for (const uint32_t number : timed_) {
      if (roce::Connection* const connection = table_.find(number)) {
        connection->is_timed = false;
        mark_for_flush(*connection);
      }
    }
    timed_.clear();
  }
  const Time time = now();
  for (const uint32_t number : to_flush_) {
    if (roce::Connection* const connection = table_.find(number)) transmit(*connection, time);
  }
  to_flush_.clear();
}

void RoceEndpoint::transmit(roce::Connection& connection, Time now) {
  sender_ = &connection;
  connection.awaits_flush = false;
  if (const uint32_t resent = connection.queue_pair.transmit(now, *this)) {
    core_.counters.count(Event::kRoceResent, resent);
  }
  const Time due = connection.queue_pair.deadline();
  if (due == kNever) return;
  const double cycles = static_cast<double>((due - now).count()) / ns_per_cycle_;
  deadline_ = std::min(deadline_, core_.now + static_cast<Cycles>(std::max(cycles, 0.0)));
  if (!std::exchange(connection.is_timed, true)) timed_.push_back(connection.number);
}

void RoceEndpoint::send(const wire::RoceHeaders& headers, wire::Bytes head, const roce::Body& body,
                        wire::Bytes part) {
  const wire::Path& path = sender_->path;
  const Port& port = *core_.dataplane.ports[path.port];
  const uint32_t packet_bytes = wire::roce_packet_bytes(headers.op, head.size() + part.size());
  if (packet_bytes > port.mtu()) return core_.count(path.port, Drop::kTooBig);
  if (headers.service == wire::Service::kNotification) core_.counters.count(Event::kCnpSent);
  const Outgoing packet{headers, head, part, wire::link_bytes(path.vlan) + packet_bytes};

  auto* slot = static_cast<rte_mbuf*>(body.handle);
  const bool is_whole_result = part.size() >= Pools::kShareFromBytes &&
                               part.size() == body.bytes.size() && slot->pool == pools_.slots.get();
  if (!is_whole_result) slot = nullptr;

  if (std::byte* const room =
          faults_.is_on() ? nullptr : core_.reserve(path.port, packet.frame_bytes)) {
    write_rest(room, write_start(room, packet), packet, slot);
    core_.stamp(path.port, {room, packet.frame_bytes});
  } else if (slot != nullptr && port.traits().sends_chains &&
             claim_chain(*slot, Metadata::Chain::kWithIcrc)) {
    send_chained(packet, *slot);
  } else if (Packet frame = pools_.allocate(packet.frame_bytes)) {
    std::byte* const start = bytes_of(*frame).data();
    write_rest(start, write_start(start, packet), packet, slot);
    faults_.transmit(path.port, std::move(frame));
  } else {
    core_.count(path.port, Drop::kNoBuffer);
  }
}

// Writes the headers and the packet's head, and returns where they end.
std::byte* RoceEndpoint::write_start(std::byte* frame, const Outgoing& packet) const {
  const wire::Path& path = sender_->path;
  const uint8_t traffic_class =
      packet.headers.service == wire::Service::kNotification
          ? core_.dataplane.settings.roce.cnp_dscp << 2 | wire::kEcnCapable
          : sender_->traffic_class;
  std::byte* const payload = wire::write_roce_headers(
      frame, path, core_.dataplane.ports[path.port]->traits().udp_port + core_.id, traffic_class,
      packet.headers, packet.head.size() + packet.part.size());
  return put(payload, packet.head);
}

// Writes the rest of the frame. `slot` is null unless the packet holds a whole result.
void RoceEndpoint::write_rest(std::byte* frame, std::byte* rest, const Outgoing& packet,
                              rte_mbuf* slot) const {
  const std::byte* const ip = frame + wire::link_bytes(sender_->path.vlan);
  if (slot != nullptr) {
    balance(crc_, ip, rest);
    put(rest, shared_part(crc_, *slot, packet.part));
  } else {
    std::byte* const end = put(rest, packet.part);
    write_tail(crc_, end, wire::pad_for(packet.part.size()), crc_.of_packet({ip, end}));
  }
}

void RoceEndpoint::send_chained(const Outgoing& packet, rte_mbuf& slot) {
  const wire::Path& path = sender_->path;
  const size_t shared_bytes = shared_part(crc_, slot, packet.part).size();
  Packet frame = pools_.allocate(packet.frame_bytes - shared_bytes);
  if (!frame) return core_.count(path.port, Drop::kNoBuffer);
  std::byte* const start = bytes_of(*frame).data();
  balance(crc_, start + wire::link_bytes(path.vlan), write_start(start, packet));
  chain(*frame, slot, shared_bytes);
  faults_.transmit(path.port, std::move(frame));
}

}  // namespace weir::pipeline
