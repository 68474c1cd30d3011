#include "dataplane/roce/queue_pair.hpp"

namespace weir::roce {
namespace {

constexpr Duration kCnpSpacing = std::chrono::microseconds(50);

// RC's opcodes from READ RESPONSE FIRST to ATOMIC ACKNOWLEDGE.
bool is_response(wire::RoceOp op) { return op >= wire::RoceOp{0x0d} && op <= wire::RoceOp{0x12}; }

}  // namespace

[[gnu::flatten]] Verdict QueuePair::receive(const wire::RocePacket& packet, bool marked, Time now,
                                            Output& output, Message& message) {
  if (has_failed_) return Verdict::kFailed;
  if (packet.service != params_.service) {
    if (packet.service != wire::Service::kNotification || packet.op != wire::RoceOp::kCnp) {
      return Verdict::kWrongService;
    }
    requester_.on_cnp(now);
    return Verdict::kNotification;
  }
  if (is_response(packet.op)) {
    if (packet.op != wire::RoceOp::kAcknowledge || !params_.is_reliable()) {
      return Verdict::kWrongService;
    }
    if (requester_.on_acknowledge(packet, now, output)) return Verdict::kTaken;
    fail(output);
    return Verdict::kFailed;
  }

  if (marked) notify(now, output);
  // A message needs a reply, so refuse it while the send queue is full.
  const Verdict verdict = responder_.receive(packet, !requester_.is_full(), output, message);
  if (verdict == Verdict::kMessage) {
    requester_.on_read_by_peer(packet.immediate);
    if (!message.front().empty()) return verdict;
    requester_.post_count();
    return Verdict::kTaken;
  }
  if (verdict >= Verdict::kInvalidRequest && params_.is_reliable()) fail(output);
  return verdict;
}

[[gnu::flatten]] bool QueuePair::post(const wire::Header& header, const Body& body) {
  const size_t bytes = sizeof(Head) + body.bytes.size();
  if (has_failed_ || bytes > params_.slot_bytes) return false;
  if (requester_.has_room()) {
    requester_.post(header, body);
    return true;
  }
  // Send our message count. If a whole ring of messages was lost, nothing else frees the peer's
  // slots.
  requester_.post_count();
  return false;
}

void QueuePair::fail(Output& output) {
  has_failed_ = true;
  responder_.release(output);
  requester_.release(output);
}

void QueuePair::notify(Time now, Output& output) {
  static constexpr std::array<std::byte, wire::kCnpPayloadBytes> kReserved{};
  if (now < next_cnp_at_) return;
  next_cnp_at_ = now + kCnpSpacing;
  output.send({.service = wire::Service::kNotification,
               .op = wire::RoceOp::kCnp,
               .queue_pair = params_.peer},
              kReserved, {}, {});
}

}  // namespace weir::roce
