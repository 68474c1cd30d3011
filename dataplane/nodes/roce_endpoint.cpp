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

}  // namespace

RoceEndpoint::RoceEndpoint(Core& core, FaultInjector& faults)
    : core_(core),
      framer_(core, faults),
      pools_(core.pools),
      table_(*core.dataplane.queue_pairs),
      ns_per_cycle_(1e9 / static_cast<double>(rte_get_tsc_hz())) {
  to_flush_.reserve(roce::Table::kCapacity);
  timed_.reserve(roce::Table::kCapacity);
}

std::optional<RoceEndpoint::Message> RoceEndpoint::receive(const Datagram& packet, bool is_intact) {
  const uint16_t port = packet.path.port;
  wire::RocePacket parsed;
  if (!wire::parse_roce(packet.bytes, parsed)) return drop(port, Drop::kBadRoceHeader);
  if (!is_intact) return drop(port, Drop::kBadIcrc);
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
  arriving_ = packet.holder;
  roce::Message message;
  const Verdict verdict =
      connection->queue_pair.receive(parsed, packet.marked, now(), *this, message);
  if (verdict == Verdict::kMessage) [[likely]] {
    core_.counters.count(Event::kRoceMessageIn);
    const bool marked = std::exchange(connection->is_marked, false) || packet.marked;
    return Message{connection, message, marked};
  }
  if (verdict == Verdict::kTaken) {
    connection->is_marked |= packet.marked && wire::is_write(parsed.op);
  } else if (verdict == Verdict::kNotification) {
    core_.counters.count(Event::kCnpReceived);
    connection->is_congested = true;
  } else {
    // On RC the NIC mends a loss in order, so the rank's window would never learn of it.
    connection->is_marked |=
        verdict == Verdict::kOutOfSequence && connection->queue_pair.params().is_reliable();
    core_.count(port, drop_for(verdict));
  }
  return std::nullopt;
}

bool RoceEndpoint::send_results(aggregate::ResultBatch& batch, uint16_t child) {
  roce::Connection* const connection = connection_for(batch.path(child), batch.tree(child), child);
  if (connection == nullptr) return false;
  const wire::Telemetry* const hop = core_.unqueued_stamp(connection->path.port);
  batch.for_child(child, nullptr, [&](size_t index, wire::Header& header, uint32_t bytes) {
    post_result(*connection, header, hop, batch.buffer(index), bytes);
  });
  transmit(*connection, now());
  return true;
}

void RoceEndpoint::send_result(roce::Connection& connection, wire::Header header,
                               aggregate::Buffer payload, uint32_t bytes) {
  mark_for_flush(connection);
  post_result(connection, header, core_.unqueued_stamp(connection.path.port), payload, bytes);
}

void RoceEndpoint::send(roce::Connection& connection, wire::Header header, wire::Bytes body) {
  mark_for_flush(connection);
  const wire::Telemetry* const hop = core_.unqueued_stamp(connection.path.port);
  if (body.empty()) {
    post(connection, header, hop, {});
    return;
  }
  Packet copy = pools_.copy(body);
  if (!copy || is_low(*copy->pool)) return core_.count(connection.path.port, Drop::kNoBuffer);
  const roce::Body kept{bytes_of(*copy), copy.release()};
  if (!post(connection, header, hop, kept)) release_body(kept);
}

[[gnu::flatten]] void RoceEndpoint::post_result(roce::Connection& connection, wire::Header& header,
                                                const wire::Telemetry* hop,
                                                aggregate::Buffer payload, uint32_t bytes) {
  rte_mbuf* const slot = bytes == 0 ? nullptr : &SlotAllocator::mbuf_of(payload);
  if (post(connection, header, hop, {{payload.data, bytes}, slot}) && slot != nullptr) {
    rte_mbuf_refcnt_update(slot, 1);
  }
}

bool RoceEndpoint::post(roce::Connection& connection, wire::Header& header,
                        const wire::Telemetry* hop, const roce::Body& body) {
  // A stamp in a finished frame costs a change to its ICRC. Now only a frame that queues needs one.
  if (hop != nullptr && wire::is_worse(*hop, header.telemetry)) header.telemetry = *hop;
  // Verbs hide a packet's ECN bits from the rank, so the next result carries the mark as a flag.
  const bool adds_mark = connection.is_congested && (header.type == wire::Type::kResult ||
                                                     header.type == wire::Type::kDirectResult);
  if (adds_mark) header.flags |= wire::kCongested;
  if (!connection.queue_pair.post(header, body)) {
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
    if (roce::Connection* const connection = table_.find(number)) {
      connection->awaits_flush = false;
      transmit(*connection, time);
    }
  }
  to_flush_.clear();
}

void RoceEndpoint::transmit(roce::Connection& connection, Time now) {
  sender_ = &connection;
  if (const uint32_t resent = connection.queue_pair.transmit(now, *this)) {
    core_.counters.count(Event::kRoceResent, resent);
  }
  const Time due = connection.queue_pair.deadline();
  if (due == kNever) return;
  const double cycles = static_cast<double>((due - now).count()) / ns_per_cycle_;
  deadline_ = std::min(deadline_, core_.now + static_cast<Cycles>(std::max(cycles, 0.0)));
  if (!std::exchange(connection.is_timed, true)) timed_.push_back(connection.number);
}

void* RoceEndpoint::hold() {
  if (arriving_ == nullptr || !sender_->holds_packets) {
    core_.counters.count(Event::kRocePacketCopied);
    return nullptr;
  }
  rte_mbuf_refcnt_update(arriving_, 1);
  return arriving_;
}

}  // namespace weir::pipeline
