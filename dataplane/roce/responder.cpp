#include "dataplane/roce/responder.hpp"

namespace weir::roce {
namespace {

constexpr uint8_t kRetryIn160Microseconds = 8;

}  // namespace

Verdict Responder::receive(const wire::RocePacket& packet, bool is_ready, Output& output,
                           Message& message) {
  if (const Verdict verdict = check_sequence(packet, output); verdict != Verdict::kTaken) {
    return verdict;
  }
  if (const Verdict verdict = check_request(packet); verdict != Verdict::kTaken) {
    return refuse(verdict, output);
  }
  const bool notifies = wire::has_immediate(packet.op);
  if (notifies && !is_ready) return refuse(Verdict::kNotReady, output);

  ++expected_;
  is_ack_due_ |= packet.wants_ack && params_.is_reliable();
  if (wire::starts_write(packet.op)) {
    reassembly_.clear(output);
    remaining_ = packet.message_bytes;
  }
  remaining_ -= packet.payload.size();
  if (remaining_ != 0) {
    reassembly_.add(packet.payload, output);
    return Verdict::kTaken;
  }
  ++messages_;
  if (!notifies) {
    release(output);
    return Verdict::kTaken;
  }
  message = reassembly_.finish(packet.payload);
  return Verdict::kMessage;
}

Verdict Responder::check_sequence(const wire::RocePacket& packet, Output& output) {
  const int32_t ahead = wire::psn_distance(packet.psn, expected_);
  if (!params_.is_reliable()) {
    if (wire::starts_write(packet.op)) {
      expected_ = packet.psn;
      remaining_ = 0;
    } else if (ahead != 0 || remaining_ == 0) {
      return refuse(Verdict::kOutOfSequence, output);
    }
    return Verdict::kTaken;
  }
  if (ahead > 0)
    return has_sent_nak_ ? Verdict::kOutOfSequence : refuse(Verdict::kOutOfSequence, output);
  if (ahead < 0) {
    is_ack_due_ = true;
    return Verdict::kDuplicate;
  }
  has_sent_nak_ = false;
  return Verdict::kTaken;
}

Verdict Responder::check_request(const wire::RocePacket& packet) const {
  const bool starts = wire::starts_write(packet.op);
  if (!wire::is_write(packet.op) || starts != (remaining_ == 0)) return Verdict::kInvalidRequest;

  const size_t bytes = packet.payload.size();
  const uint32_t left = starts ? packet.message_bytes : remaining_;
  const bool has_right_length = wire::ends_write(packet.op)
                                    ? bytes == left && bytes <= params_.path_mtu
                                    : bytes == params_.path_mtu && bytes < left;
  if (!has_right_length || packet.pad != wire::pad_for(bytes)) return Verdict::kInvalidRequest;

  if (!starts || left == 0) return Verdict::kTaken;
  const uint64_t offset = packet.address - wire::kLaneAddress;
  const bool is_within = offset < params_.region_bytes && left <= params_.region_bytes - offset;
  return packet.key == params_.key && is_within ? Verdict::kTaken : Verdict::kAccessError;
}

Verdict Responder::refuse(Verdict why, Output& output) {
  if (!params_.is_reliable()) {
    release(output);
    return why;
  }
  uint8_t syndrome = wire::kSequenceError;
  if (why == Verdict::kNotReady) syndrome = wire::kNotReady | kRetryIn160Microseconds;
  if (why == Verdict::kInvalidRequest) syndrome = wire::kInvalidRequest;
  if (why == Verdict::kAccessError) syndrome = wire::kAccessError;
  has_sent_nak_ = true;
  answer(syndrome, expected_, output);
  return why;
}

// A NAK also acknowledges all earlier packets.
void Responder::answer(uint8_t syndrome, uint32_t psn, Output& output) {
  is_ack_due_ = false;
  output.send({.service = params_.service,
               .op = wire::RoceOp::kAcknowledge,
               .syndrome = syndrome,
               .queue_pair = params_.peer,
               .psn = psn & wire::kMask24,
               .msn = messages_ & wire::kMask24},
              {}, {}, {});
}

}  // namespace weir::roce
