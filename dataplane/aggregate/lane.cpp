#include "dataplane/aggregate/lane.hpp"

#include "dataplane/aggregate/poll_answer.hpp"
#include "dataplane/wire/weir/zeros.hpp"

namespace weir::aggregate {

Lane::Lane(const Subtree& tree, uint8_t index, SharedPool* pool)
    : tree_(tree),
      ring_(tree, index, pool),
      downlink_(tree, index, ring_),
      uplink_(tree.spec.parent ? std::make_optional<Uplink>(tree, index, ring_, downlink_)
                               : std::nullopt),
      direct_(tree.spec.params.has(wire::kQuorums)
                  ? std::make_optional<DirectPath>(tree, index, ring_, downlink_, uplink())
                  : std::nullopt) {}

Verdict Lane::receive(const wire::Path& source, const wire::Header& header, const Payload& body,
                      LaneIo& io) {
  const bool is_from_child = wire::goes_up(header.type);
  if (is_from_child ? header.child >= tree_.spec.child_count() : !uplink_) {
    return Verdict::kMalformed;
  }
  if (!body.rest.empty() && !is_plain(header)) [[unlikely]] {
    if (body.size() > wire::kMaxChunkBytes) return Verdict::kMalformed;
    return body.with_copy([&](wire::Bytes copy) { return receive(source, header, copy, io); });
  }
  if (is_from_child) downlink_.paths.check(source, header, io);
  if (header.type == wire::Type::kResponse) [[unlikely]] {
    return Verdict::kTaken;
  }
  if (header.epoch != ring_.epoch() && !enter_epoch(header, io)) return Verdict::kStaleEpoch;
  if (header.type != wire::Type::kContribution) [[unlikely]] {
    return is_from_child ? from_child(header, body.first, io) : from_parent(header, body.first, io);
  }
  return is_plain(header) ? receive_plain(header, body, io)
                          : on_special_chunk(header, body.first, io);
}

bool Lane::is_plain(const wire::Header& header) const {
  return header.type == wire::Type::kContribution &&
         !header.has(wire::kReplayed | wire::kHeaderOnly | wire::kAckRequested) &&
         !header.call.has_quorum() && header.members == tree_.members_of(header.child);
}

Verdict Lane::receive_plain(const wire::Header& header, const Payload& payload, LaneIo& io) {
  if (const Verdict verdict = ring_.make_room(header.sequence); is_drop(verdict)) return verdict;
  Slot& slot = ring_.at(header.sequence);
  if (slot.is_free()) {
    if (const Verdict verdict = open(header, payload, io); is_drop(verdict)) return verdict;
  }
  ring_.prefetch_after(header.sequence, slot.job_for(payload));
  if (const Verdict verdict = sum(slot, header, payload, io); is_drop(verdict)) return verdict;
  if (slot.is_bypassed() && payload.rest.empty()) {
    uplink_->bypass(header, payload.first, io);
  } else if (slot.is_bypassed()) {
    payload.with_copy([&](wire::Bytes copy) { uplink_->bypass(header, copy, io); });
  } else if (slot.is_full()) {
    complete(header.sequence, 0, io);
  }
  return Verdict::kTaken;
}

[[gnu::noinline]] Verdict Lane::on_special_chunk(const wire::Header& header, wire::Bytes body,
                                                 LaneIo& io) {
  if (const Verdict verdict = ring_.make_room(header.sequence); is_drop(verdict)) return verdict;
  const bool is_partial = header.call.is_partial();
  const uint32_t bitmap_bytes = is_partial ? wire::absent_bitmap_bytes(tree_.spec.world()) : 0;
  if (!is_allowed(header) || body.size() < bitmap_bytes) return Verdict::kMalformed;
  const wire::Bytes bitmap = body.first(bitmap_bytes);
  const wire::Bytes payload = body.subspan(bitmap_bytes);

  Slot& slot = ring_.at(header.sequence);
  if (slot.is_free()) {
    if (const Verdict verdict = open(header, payload, io); is_drop(verdict)) return verdict;
    if (is_partial) direct_->mark_absent(slot, bitmap);
    if (slot.are_absent(header.members)) return Verdict::kOutOfStep;
  }
  if (const Verdict verdict = sum(slot, header, payload, io); is_drop(verdict)) return verdict;
  if (slot.is_bypassed()) {
    uplink_->bypass(header, body, io);
  } else if (slot.is_full()) {
    if (is_partial && uplink_) slot.prepend(bitmap);
    complete(header.sequence, header.flags & wire::kAckRequested, io);
    if (is_partial && !uplink_) direct_->answer_requests(header.sequence, io);
  } else if (header.has(wire::kAckRequested)) {
    downlink_.send_ack(header, io);
  }
  return Verdict::kTaken;
}

bool Lane::is_allowed(const wire::Header& header) const {
  const wire::TreeParams& params = tree_.spec.params;
  const Members child = tree_.members_of(header.child);
  if (header.members.count == 0 || !child.contains(header.members) || header.call.is_round()) {
    return false;
  }
  if (header.has(wire::kAckRequested) && !params.has(wire::kAcks)) return false;
  // A replayed call is never partial. Otherwise an absent rank could get an unwritten buffer.
  const bool is_replayed = header.has(wire::kReplayed | wire::kHeaderOnly);
  if (header.call.is_partial() && (!direct_ || params.reproducible || is_replayed)) return false;
  // A sum in a fixed order needs each child's whole input at once.
  return header.members == child || !params.reproducible || only_root_sums(header.call);
}

Verdict Lane::open(const wire::Header& header, const Payload& payload, LaneIo& io) {
  if (!tree_.is_valid(header.call)) return Verdict::kMalformed;
  const wire::Chunk chunk = wire::locate(header.call, tree_.spec.world());
  if (payload.size() != tree_.bytes_from(header.members, chunk, header.flags)) {
    return Verdict::kMalformed;
  }
  return ring_.open(header, chunk, io);
}

// Counts the contribution exactly once, in a slot that is not free.
Verdict Lane::sum(Slot& slot, const wire::Header& header, const Payload& payload, LaneIo& io) {
  if (slot.is_closed() || slot.overlaps(header.members)) [[unlikely]] {
    return slot.holds_round() ? ring_.refuse(header, io) : Verdict::kDuplicate;
  }
  if (header.call != slot.call()) return ring_.refuse(header, io);
  if (payload.size() != tree_.bytes_from(header.members, slot.chunk(), header.flags)) {
    return Verdict::kMalformed;
  }
  const auto left_out = [&] {
    return wire::zeros(
        tree_.bytes_from(header.members, slot.chunk(), header.flags & ~wire::kZeros));
  };
  const bool is_taken =
      header.has(wire::kZeros) ? slot.take(header, left_out(), io) : slot.take(header, payload, io);
  if (!is_taken) return Verdict::kNoSlotMemory;
  ring_.counters.bytes_in.add(payload.size());
  downlink_.nack_gap(header, io);
  if (slot.sample.kind != Slot::Sample::Kind::kNone &&
      slot.has_all(tree_.members_of(header.child))) {
    ring_.sampler.on_arrival(slot, header, io);
  }
  return Verdict::kTaken;
}

// Sends a full slot's sum up with `flags`, or at the root sends it down as the result.
void Lane::complete(uint32_t sequence, wire::Flags flags, LaneIo& io) {
  if (uplink_) return uplink_->forward(sequence, flags, io);
  ring_.at(sequence).close();
  ring_.on_closed(sequence, io);
  downlink_.queue_result(sequence, wire::kLastArrival, io);
}

wire::Epoch Lane::epoch() const {
  const uint32_t shown = shown_epoch_.load(std::memory_order_relaxed);
  return {static_cast<uint16_t>(shown >> 8), static_cast<uint8_t>(shown)};
}

// False if the header's epoch is over. A child that asks about that one is told of the current one.
bool Lane::enter_epoch(const wire::Header& header, LaneIo& io) {
  if (header.epoch < ring_.epoch()) {
    if (header.type == wire::Type::kPoll || header.type == wire::Type::kProbe) {
      downlink_.send(ring_.header(wire::Type::kNewEpoch, ring_.oldest()), header.child, {}, io);
    }
    return false;
  }
  flush(io);
  ring_.restart(header.epoch, io);
  downlink_.restart();
  if (uplink_) uplink_->restart();
  shown_epoch_.store(uint32_t{header.epoch.attempt} << 8 | header.epoch.recovery_tree,
                     std::memory_order_relaxed);
  return true;
}

Verdict Lane::from_child(const wire::Header& header, wire::Bytes body, LaneIo& io) {
  if (header.type != wire::Type::kDirectRequest) ring_.on_receipt(header, io);
  if (header.type == wire::Type::kPoll) {
    return PollAnswer(tree_, ring_, downlink_, uplink(), header, io).send(body);
  }
  if (!direct_ || !tree_.members_of(header.child).contains(header.members.first)) {
    return Verdict::kMalformed;
  }
  return header.type == wire::Type::kProbe ? direct_->on_probe(header, io)
                                           : direct_->on_request(header, body, io);
}

Verdict Lane::from_parent(const wire::Header& header, wire::Bytes body, LaneIo& io) {
  if (header.child != tree_.spec.parent->child) return Verdict::kMalformed;
  if (header.type == wire::Type::kChallenge) return uplink_->on_challenge(header, io);
  uplink_->on_packet(header, io);
  switch (header.type) {
    case wire::Type::kResult:
      return uplink_->on_result(header, body, io);
    case wire::Type::kNack:
      return uplink_->on_nack(header, body, io);
    case wire::Type::kAck:
      return uplink_->on_ack(header, io);
    case wire::Type::kNewEpoch:
      downlink_.announce_epoch(io);
      return Verdict::kTaken;
    default:
      return direct_ ? direct_->on_reply(header, body, io) : Verdict::kMalformed;
  }
}

}  // namespace weir::aggregate
