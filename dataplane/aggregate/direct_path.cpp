#include "dataplane/aggregate/direct_path.hpp"

namespace weir::aggregate {

DirectPath::DirectPath(const Subtree& tree, uint8_t lane, SlotRing& ring, Downlink& downlink,
                       Uplink* uplink)
    : tree_(tree),
      ring_(ring),
      downlink_(downlink),
      uplink_(uplink),
      root_(uplink == nullptr && lane == 0 ? std::make_optional<QuorumRoot>(tree.spec)
                                           : std::nullopt) {}

Verdict DirectPath::on_request(const wire::Header& header, wire::Bytes body, LaneIo& io) {
  if (const Verdict verdict = find_slot(header, body, io); is_drop(verdict)) return verdict;
  const uint32_t sequence = header.sequence;
  const bool is_round = header.call.is_round();
  const bool is_from_aggregator = tree_.spec.children[header.child].tree.has_value();
  Slot& slot = ring_.at(sequence);

  const bool is_first = slot.note_request(header);
  downlink_.set_caches_results(header.child,
                               is_from_aggregator && header.has(wire::kCachesResults));
  // A relayed request may overtake the aggregator's own sums, so a gap before it shows no loss.
  if (!is_from_aggregator || sequence == downlink_.expected_from(header.child)) {
    downlink_.nack_gap(header, io);
  }
  if (is_first && is_round) on_round_arrival(slot, header, body, io);

  wire::Nack wait;
  if (!is_first && !slot.is_closed()) ring_.waits.report(slot, sequence, wait, io);
  if (uplink_ != nullptr) {
    wire::Header relayed = header;
    relayed.flags &= ~wire::kCachesResults;
    if (tree_.spec.memory == Memory::kReserved) relayed.flags |= wire::kCachesResults;
    uplink_->relay(relayed, body, io);
  } else if (slot.is_closed()) {
    downlink_.send_direct(wire::Type::kDirectResult, sequence, header.members.first,
                          is_first ? wire::kLastArrival : wire::kRetransmitted, io);
  } else if (is_round && root_->should_close(slot, header)) {
    close_round(header, body, io);
    return Verdict::kTaken;
  } else if (!is_first) {
    send_wait(wait, header, io);
  }
  if (is_first && slot.is_retired()) ring_.on_retired(sequence, io);
  return Verdict::kTaken;
}

bool DirectPath::is_well_formed(const wire::Header& header, wire::Bytes body) const {
  const uint16_t world = tree_.spec.world();
  if (tree_.spec.params.reproducible) return false;
  if (header.call.is_round()) return header.lane == 0 && body.size() == wire::round_bytes(world);
  return header.call.is_partial() && body.size() == wire::absent_bitmap_bytes(world);
}

// Checks a request against its slot, which it opens if that is free.
Verdict DirectPath::find_slot(const wire::Header& header, wire::Bytes body, LaneIo& io) {
  const Verdict room = ring_.make_room(header.sequence);
  if (room == Verdict::kNoSlotMemory) {
    wire::Nack wait;
    ring_.report_shortage(wait, io);
    send_wait(wait, header, io);
  }
  if (is_drop(room)) return room;
  if (!is_well_formed(header, body)) return Verdict::kMalformed;
  Slot& slot = ring_.at(header.sequence);
  if (slot.is_free()) {
    if (!tree_.is_valid(header.call)) return Verdict::kMalformed;
    const wire::Chunk chunk = wire::locate(header.call, tree_.spec.world());
    if (const Verdict verdict = ring_.open(header, chunk, io); is_drop(verdict)) return verdict;
    if (header.call.is_partial()) {
      mark_absent(slot, body);
    } else {
      // A round sums nothing, so every member counts as absent, and has to ask for the outcome.
      slot.mark_absent(tree_.below);
      if (root_) root_->open(slot, body);
    }
  } else if (header.call != slot.call()) {
    return ring_.refuse(header, io);
  }
  if (!slot.absent().has(header.members.first)) return Verdict::kOutOfStep;
  const bool differs = root_ && header.call.is_round() && !has_same_params(header, body, io);
  return differs ? Verdict::kMismatch : Verdict::kTaken;
}

void DirectPath::mark_absent(Slot& slot, wire::Bytes bitmap) const {
  wire::for_each_absent(bitmap, tree_.spec.world(), [&](uint16_t rank) {
    ++slot.absent_in_job;
    const uint16_t member = tree_.member_of_rank(rank);
    if (tree_.below.contains(member)) slot.mark_absent({member, 1});
  });
}

bool DirectPath::has_same_params(const wire::Header& header, wire::Bytes body, LaneIo& io) {
  Fault fault = ring_.mismatch(header);
  fault.params = wire::load<wire::QuorumRound>(body.data()).params;
  fault.other_params =
      wire::load<wire::QuorumRound>(ring_.at(header.sequence).buffer().data).params;
  if (fault.params == fault.other_params) return true;
  io.raise(fault);
  return false;
}

void DirectPath::on_round_arrival(Slot& round, const wire::Header& header, wire::Bytes body,
                                  LaneIo& io) {
  const uint32_t late_us = wire::load<wire::QuorumRound>(body.data()).late_us;
  ring_.sampler.on_missed_calls(header.child, std::chrono::microseconds(late_us));
  if (round.sample.kind != Slot::Sample::Kind::kNone &&
      !round.waits_for(tree_.members_of(header.child))) {
    ring_.sampler.on_arrival(round, header, io);
  }
  if (root_ && !round.is_closed()) root_->on_arrival(round, header.members.first, body, io.now());
}

// A member that has not entered the round gets a notice, and must still send its request.
void DirectPath::close_round(const wire::Header& header, wire::Bytes body, LaneIo& io) {
  Slot& round = ring_.at(header.sequence);
  root_->close(round, header, body, io.now());
  ring_.on_closed(header.sequence, io);
  for (uint16_t member = 0; member < tree_.spec.world(); ++member) {
    const bool has_asked = round.requested().has(member);
    downlink_.send_direct(has_asked ? wire::Type::kDirectResult : wire::Type::kRoundNotice,
                          header.sequence, member, 0, io);
  }
}

void DirectPath::answer_requests(uint32_t sequence, LaneIo& io) {
  ring_.at(sequence).requested().for_each([&](uint16_t member) {
    downlink_.send_direct(wire::Type::kDirectResult, sequence, member, 0, io);
  });
}

Verdict DirectPath::on_probe(const wire::Header& header, LaneIo& io) {
  wire::Nack wait;
  const Slot& oldest = ring_.at(ring_.first_open());
  if (oldest.is_closed() && !oldest.is_retired()) {
    ring_.waits.report(oldest, ring_.first_open(), wait, io);
  }
  if (uplink_ != nullptr) {
    uplink_->relay(header, {}, io);
    return Verdict::kTaken;
  }
  send_wait(wait, header, io);
  const Slot& next = ring_.at(header.sequence);
  if (!is_drop(ring_.check_range(header.sequence)) && next.is_closed() && next.holds_round()) {
    downlink_.send_direct(wire::Type::kRoundNotice, header.sequence, header.members.first, 0, io);
  }
  return Verdict::kTaken;
}

void DirectPath::send_wait(const wire::Nack& wait, const wire::Header& request, LaneIo& io) const {
  wire::Header header = ring_.header(wire::Type::kWait, request.sequence);
  header.released = ring_.released_by_root();
  header.members.first = request.members.first;
  downlink_.send(header, request.child, wire::bytes_of(wait), io);
}

Verdict DirectPath::on_reply(const wire::Header& header, wire::Bytes body, LaneIo& io) {
  const uint16_t member = header.members.first;
  if (!tree_.below.contains(member)) return Verdict::kMalformed;
  const uint32_t sequence = header.sequence;
  Slot& slot = ring_.at(sequence);
  const bool has_slot = header.type != wire::Type::kWait && !is_drop(ring_.check_range(sequence)) &&
                        !slot.is_free() && slot.call() == header.call;
  if (header.has(wire::kUseCachedResult)) {
    if (!has_slot || !slot.is_closed() || !slot.buffer()) return Verdict::kOutOfStep;
    downlink_.send_direct(header.type, sequence, member, header.flags & ~wire::kUseCachedResult,
                          io);
    return Verdict::kTaken;
  }
  // Close a slot to which no member below contributes, since no ordinary result comes for it.
  if (has_slot && !slot.is_closed() && slot.are_absent(tree_.below)) {
    slot.close(header, {}, io);
    ring_.return_quota(slot);
    ring_.on_closed(sequence, io);
  }
  downlink_.send(header, tree_.child_above(member), body, io);
  return Verdict::kTaken;
}

}  // namespace weir::aggregate
