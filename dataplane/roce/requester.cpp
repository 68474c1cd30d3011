#include "dataplane/roce/requester.hpp"

#include <algorithm>
#include <bit>

namespace weir::roce {
namespace {

using namespace std::chrono_literals;
using wire::precedes;
using wire::RoceOp;

// The timeout is long because it rarely repairs a loss. The rank polls sooner, and our reply then
// draws a NAK.
constexpr Duration kTimeout = 8ms;
// There is no retry limit. The link may come back, and the rank's lease ends the queue pair if not.
constexpr uint32_t kMostDoublings = 5;
constexpr uint32_t kPacketsPerAck = 32;

// InfiniBand's RNR timer: 0.01, 0.02, 0.03, 0.04, 0.06, 0.08, 0.12 ms and so on, with 0 for 32.
Duration not_ready_wait(uint32_t code) {
  if (code == 0) code = 32;
  return code == 1 ? 10us : (code % 2 == 0 ? 10us : 15us) * (1 << code / 2);
}

}  // namespace

Requester::Requester(const Params& params)
    : params_(params),
      mtu_bits_(std::countr_zero(params.path_mtu)),
      pacer_(params.line_rate_bps),
      queue_(params.slots),
      acknowledged_(params.first_psn_out),
      psn_(acknowledged_),
      sent_end_(acknowledged_),
      posted_end_(acknowledged_) {}

Requester::Posted& Requester::append(uint32_t bytes, const Body& body) {
  Posted& message = at(end_++);
  message.head.prefix.number = number_;
  message.body = body;
  message.bytes = bytes;
  message.first_psn = posted_end_;
  message.end_psn = posted_end_ += bytes == 0 ? 1 : ((bytes - 1) >> mtu_bits_) + 1;
  return message;
}

void Requester::post(const wire::Header& header, const Body& body) {
  Posted& message = append(sizeof(Head) + body.bytes.size(), body);
  ++number_;
  wire::encode(header, message.head.header.data());
}

void Requester::post_count() {
  if (!is_full() && (next_ == end_ || at(end_ - 1).bytes != 0)) append(0, {});
}

void Requester::on_read_by_peer(uint32_t number) {
  if (number - read_by_peer_ <= number_ - read_by_peer_) read_by_peer_ = number;
}

bool Requester::on_acknowledge(const wire::RoceHeaders& ack, Time now, Output& output) {
  const uint8_t kind = ack.syndrome & ~wire::kSyndromeCode;
  const int32_t taken =
      wire::psn_distance(ack.psn, acknowledged_) + (kind == wire::kAckSyndrome ? 1 : 0);
  if (taken < 0 || static_cast<uint32_t>(taken) > sent_end_ - acknowledged_) return true;
  if (kind != wire::kAckSyndrome && kind != wire::kNotReady &&
      ack.syndrome != wire::kSequenceError) {
    return false;
  }
  if (kind == wire::kAckSyndrome && taken == 0) return true;

  advance(acknowledged_ + taken, output);
  timeouts_ = 0;
  is_probing_ = kind == wire::kNotReady;
  if (is_probing_) paused_until_ = now + not_ready_wait(ack.syndrome & wire::kSyndromeCode);
  if (kind != wire::kAckSyndrome || precedes(psn_, acknowledged_)) rewind();
  timeout_at_ = psn_ == acknowledged_ ? kNever : now + kTimeout;
  return true;
}

void Requester::advance(uint32_t psn, Output& output) {
  acknowledged_ = psn;
  for (; oldest_ != end_ && !precedes(psn, at(oldest_).end_psn); ++oldest_) {
    if (at(oldest_).body.handle != nullptr) output.release(at(oldest_).body);
  }
}

void Requester::rewind() {
  psn_ = acknowledged_;
  next_ = oldest_;
}

[[gnu::flatten]] uint32_t Requester::transmit(Time now, Output& output) {
  if (now >= timeout_at_) {
    // Retransmit one packet and not the whole window, because the peer may only be slow.
    rewind();
    is_probing_ = true;
    timeouts_ = std::min(timeouts_ + 1, kMostDoublings);
    timeout_at_ = kNever;
  }
  uint32_t resent = 0;
  while (may_send() && now >= std::max(paused_until_, pacer_.due())) {
    if (psn_ == sent_end_) {
      ++sent_end_;
    } else {
      ++resent;
    }
    send_packet(now, output);
  }
  if (!params_.is_reliable()) {
    advance(psn_, output);
  } else if (timeout_at_ == kNever && psn_ != acknowledged_) {
    timeout_at_ = now + kTimeout * (1 << timeouts_);
  }
  return resent;
}

void Requester::send_packet(Time now, Output& output) {
  const Posted& message = at(next_);
  const uint32_t psn = psn_++;
  const uint32_t offset = (psn - message.first_psn) << mtu_bits_;
  const uint32_t bytes = std::min(message.bytes - offset, params_.path_mtu);
  const bool is_last = psn_ == message.end_psn;
  if (is_last) ++next_;
  pacer_.on_sent(bytes + wire::kRoceOverheadBytes, now);

  const uint32_t number = message.head.prefix.number;
  const bool pauses = !may_send() || now < pacer_.due();
  wire::RoceHeaders headers{
      .service = params_.service,
      .op = is_last ? RoceOp::kWriteLastImmediate : RoceOp::kWriteMiddle,
      .wants_ack = params_.is_reliable() && (pauses || psn % kPacketsPerAck == 0),
      .queue_pair = params_.peer,
      .psn = psn & wire::kMask24,
      .address = params_.ring_address + uint64_t{number & (params_.slots - 1)} * params_.slot_bytes,
      .key = params_.ring_key,
      .message_bytes = message.bytes,
      .immediate = number};
  if (offset != 0) {
    output.send(headers, {}, message.body,
                message.body.bytes.subspan(offset - sizeof(Head), bytes));
    return;
  }
  static_assert(sizeof(Head) <= wire::kMinPathMtu && sizeof(Head) % 4 == 0);
  headers.op = is_last ? RoceOp::kWriteOnlyImmediate : RoceOp::kWriteFirst;
  const wire::Bytes head = bytes == 0 ? wire::Bytes() : wire::bytes_of(message.head);
  output.send(headers, head, message.body, message.body.bytes.first(bytes - head.size()));
}

Time Requester::deadline() const {
  return may_send() ? std::min(timeout_at_, std::max(paused_until_, pacer_.due())) : timeout_at_;
}

void Requester::release(Output& output) {
  advance(posted_end_, output);
  rewind();
  sent_end_ = psn_;
  timeout_at_ = kNever;
}

}  // namespace weir::roce
