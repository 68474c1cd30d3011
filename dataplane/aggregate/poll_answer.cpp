#include "dataplane/aggregate/poll_answer.hpp"

#include <utility>

namespace weir::aggregate {

Verdict PollAnswer::send(wire::Bytes poll_body) {
  if (poll_body.size() != sizeof(wire::Poll)) return Verdict::kMalformed;
  const auto poll = wire::load<wire::Poll>(poll_body.data());
  nack_.poll_sent_at = poll.sent_at;
  poll.chunks.for_each([&](uint32_t distance) { look_up(distance); });
  // A wait is a sign of life, and would hide a path that loses every result. The later chunk may
  // even wait for the memory that this child's result holds.
  if (has_lost_result_) {
    nack_.waiting_for = wire::kEveryRank;
    nack_.waiting_count = 0;
  }

  const bool needs_parent = uplink_ != nullptr && (waits_for_parent_ || !for_parent_.empty());
  if (needs_parent && uplink_->is_unreachable()) header_.parent_unreachable = true;
  // Report the fault if the parent lost a bypassed chunk. Otherwise each child would blame a slow
  // peer, and never fail over.
  if (is_recalled_ && uplink_->blames_recall_on_parent()) header_.parent_unreachable = true;
  downlink_.send(header_, poll_.child, wire::bytes_of(nack_), io_);

  const bool announces = poll_.announce_epoch && nack_.missing.empty();
  if (uplink_ != nullptr && (announces || !for_parent_.empty())) {
    uplink_->poll(poll_, for_parent_, io_);
  } else if (needs_parent) {
    uplink_->note_suppressed_poll();
  }
  if (announces) downlink_.announce_epoch(io_);
  return Verdict::kTaken;
}

void PollAnswer::look_up(uint32_t distance) {
  const uint32_t sequence = poll_.sequence + distance;
  // A chunk is not missing while the lane has no room for it. If that is so for the child's oldest,
  // the lane waits for other children to take the results that it holds.
  const Verdict room = ring_.make_room(sequence);
  if (std::exchange(is_first_, false) && room == Verdict::kNoSlotMemory) {
    ring_.report_shortage(nack_, io_);
  }
  if (is_drop(room)) return;
  const Slot& slot = ring_.at(sequence);
  if (!slot.is_free() && slot.is_bypassed()) header_.bypassed = true;

  // A rank that polls a quorum round has made a different call. Its chunk will show the mismatch.
  if (slot.holds_round() || !(slot.is_closed() || slot.has_all(asker_))) {
    nack_.missing.insert(distance);
    ring_.counters.chunks_requested.add();
  } else if (slot.is_closed() && wire::precedes(poll_.completions, slot.ring.completion)) {
    ++nack_.results_in_flight;
  } else if (slot.is_closed()) {
    has_lost_result_ = true;
    if (!downlink_.resend_result(sequence, poll_.child, io_)) for_parent_.insert(distance);
  } else if (uplink_ == nullptr || !slot.is_full()) {
    if (nack_.waiting_count == 0) ring_.waits.report(slot, sequence, nack_, io_);
    is_recalled_ |= uplink_ != nullptr && slot.uplink.was_recalled;
  } else {
    if (nack_.waiting_count == 0) uplink_->report_wait(nack_);
    // Every child polls this slot. While the parent answers, pass up only one child's polls.
    waits_for_parent_ = true;
    if (poll_.child == slot.first_child() || uplink_->is_in_doubt()) for_parent_.insert(distance);
  }
}

}  // namespace weir::aggregate
