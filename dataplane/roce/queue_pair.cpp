#include "dataplane/roce/queue_pair.hpp"

namespace weir::roce {
namespace {

constexpr Duration kCnpSpacing = std::chrono::microseconds(50);

// RC's opcodes from READ RESPONSE FIRST to ATOMIC ACKNOWLEDGE.
bool is_response(wire::RoceOp op) { return op >= wire::RoceOp{0x0d} && op <= wire::RoceOp{0x12}; }

}  // namespace

Verdict QueuePair::receive(const wire::RocePacket& packet, bool marked, Time now, Outlet& outlet,
                           wire::Bytes& message) {
  if (has_failed_) return Verdict::kFailed;
  if (packet.service != terms_.service) {
    if (packet.service != wire::Service::kNotification || packet.op != wire::RoceOp::kCnp) {
      return Verdict::kWrongService;
    }
    requester_.on_cnp(now);
    return Verdict::kNotification;
  }
  if (is_response(packet.op)) {
    if (packet.op != wire::RoceOp::kAcknowledge || !terms_.is_reliable()) {
      return Verdict::kWrongService;
    }
    if (requester_.on_acknowledge(packet, now, outlet)) return Verdict::kTaken;
    fail(outlet);
    return Verdict::kFailed;
  }

  if (marked) notify(now, outlet);
  // A message needs a reply, so refuse it while the send queue is full.
  const Verdict verdict = responder_.receive(packet, !requester_.is_full(), outlet, message);
  if (verdict == Verdict::kMessage) {
    requester_.on_read_by_peer(packet.immediate);
    if (!message.empty()) return verdict;
    requester_.post_count();
    return Verdict::kTaken;
  }
  if (verdict >= Verdict::kInvalidRequest && terms_.is_reliable()) fail(outlet);
  return verdict;
}

bool QueuePair::post(const wire::HeaderBytes& header, const Body& body) {
  const size_t bytes = sizeof(wire::RingPrefix) + sizeof header + body.bytes.size();
  if (has_failed_ || bytes > terms_.slot_bytes) return false;
  if (requester_.has_room()) {
    requester_.post(header, body);
    return true;
  }
  // Send our message count. If a whole ring of messages was lost, nothing else frees the peer's
  // slots.
  requester_.post_count();
  return false;
}

void QueuePair::fail(Outlet& outlet) {
  has_failed_ = true;
  requester_.release(outlet);
}

void QueuePair::notify(Time now, Outlet& outlet) {
  static constexpr std::array<std::byte, wire::kCnpPayloadBytes> kReserved{};
  if (now < next_cnp_at_) return;
  next_cnp_at_ = now + kCnpSpacing;
  outlet.send({.service = wire::Service::kNotification,
               .op = wire::RoceOp::kCnp,
               .queue_pair = terms_.peer},
              kReserved, {}, {});
}

}  // namespace weir::roce
