#include "dataplane/aggregate/uplink.hpp"

#include <algorithm>
#include <cstring>

#include "dataplane/wire/weir/bundle.hpp"

namespace weir::aggregate {

Uplink::Uplink(const Subtree& tree, uint8_t lane, SlotRing& ring, Downlink& downlink)
    : tree_(tree),
      parent_(*tree.spec.parent),
      ring_(ring),
      downlink_(downlink),
      path_(parent_.path) {
  path_.remote.port += lane;
  restart();
}

void Uplink::restart() {
  const uint32_t first = tree_.spec.params.first_sequence;
  state_ = {.next = first, .completions_seen = first};
}

void Uplink::forward(uint32_t sequence, wire::Flags flags, LaneIo& io) {
  Sum next = take_sum(sequence, flags);
  if (!open_ || !wire::has_room(open_->header, open_->bytes, next.bytes != 0) ||
      !wire::follows(open_->header, next.header, 1)) {
    flush(io);
    open_ = next;
  } else if (open_->bytes == 0) {
    next.header.left_out = open_->header.left_out + 1;
    next.header.idle_us = std::max(next.header.idle_us, open_->header.idle_us);
    open_ = next;
  } else {
    std::memcpy(open_->buffer.data + open_->bytes, next.buffer.data, next.bytes);
    open_->bytes += next.bytes;
    open_->header.flags |= flags;
    open_->header.received = next.header.received;
    open_->header.telemetry = next.header.telemetry;
  }
  // An ACK is for the child that completed a packet's last chunk.
  if (open_->header.has(wire::kAckRequested) || !wire::has_room(open_->header, open_->bytes, true))
    flush(io);
}

// Describes a full slot's sum, and counts it as sent.
Uplink::Sum Uplink::take_sum(uint32_t sequence, wire::Flags flags) {
  Slot& full = ring_.at(sequence);
  wire::Header header = ring_.header(wire::Type::kContribution, sequence);
  header.flags = flags | full.flags();
  header.tree = parent_.tree;
  header.child = parent_.child;
  header.members = tree_.below;
  header.received = full.least_received();
  header.idle_us = full.uplink.idle_us;
  header.telemetry = full.telemetry();
  header.call = full.call();
  const uint32_t bitmap_bytes =
      full.call().is_partial() ? wire::absent_bitmap_bytes(tree_.spec.world()) : 0;

  full.uplink.sent_as = ++state_.sent;
  full.uplink.awaits_nack = !wire::precedes(sequence, state_.next);
  if (full.uplink.awaits_nack) state_.next = sequence + 1;
  return {header, full.buffer(),
          bitmap_bytes + tree_.bytes_from(tree_.below, full.chunk(), full.flags())};
}

void Uplink::bypass(const wire::Header& header, wire::Bytes body, LaneIo& io) {
  ring_.at(header.sequence).uplink.sent_as = ++state_.sent;
  downlink_.note_bypassed(header.child, header.sequence);
  relay(header, body, io);
}

void Uplink::relay(wire::Header header, wire::Bytes body, LaneIo& io) {
  flush(io);
  header.tree = parent_.tree;
  header.child = parent_.child;
  // A poll or probe speaks for all ranks below.
  if (!wire::carries_chunk(header.type)) header.received = ring_.oldest();
  io.send(path_, header, body);
}

// A lane has no clock, so `sent_at` holds the TX count. Its echo shows which chunks went up before
// this poll.
void Uplink::poll(const wire::Header& childs_poll, const wire::ChunkSet& chunks, LaneIo& io) {
  wire::Header header = ring_.header(wire::Type::kPoll, childs_poll.sequence);
  header.announce_epoch = childs_poll.announce_epoch;
  header.completions = state_.completions_seen;
  relay(header, wire::bytes_of(wire::Poll{uint64_t{state_.sent} + 1, chunks}), io);
  ++state_.unanswered;
}

void Uplink::report_wait(wire::Nack& nack) const {
  nack.waiting_for = state_.waiting_for;
  nack.waiting_count = std::max<uint16_t>(state_.waiting_count, 1);
}

Verdict Uplink::on_challenge(wire::Header header, LaneIo& io) {
  header.type = wire::Type::kResponse;
  relay(header, {}, io);
  return Verdict::kTaken;
}

void Uplink::on_packet(const wire::Header& header, LaneIo& io) {
  flush(io);
  state_.unanswered = 0;
  if (header.completions - state_.completions_seen <= ring_.size()) {
    state_.completions_seen = header.completions;
  }
  if (header.type == wire::Type::kResult || wire::is_direct(header.type)) {
    ring_.follow_root(header.released, io);
  }
}

Verdict Uplink::on_result(const wire::Header& header, wire::Bytes payload, LaneIo& io) {
  const uint32_t sequence = header.sequence;
  if (const Verdict verdict = ring_.check_range(sequence); is_drop(verdict)) return verdict;
  Slot& slot = ring_.at(sequence);
  if (slot.is_free() || header.call != slot.call() || !(slot.is_full() || slot.is_bypassed())) {
    return Verdict::kOutOfStep;
  }
  if (payload.size() != tree_.bytes_to(tree_.below, slot.chunk(), header.flags)) {
    return Verdict::kMalformed;
  }
  // Accept a result again only if we did not keep it, and fetched it for a child that lost it.
  const bool was_closed = slot.is_closed();
  if (was_closed) downlink_.flush(io);  // A slot must not change while its result is queued.
  const bool is_fetched = header.has(wire::kRetransmitted) && !payload.empty();
  if (was_closed && (slot.buffer() || !is_fetched)) return Verdict::kDuplicate;

  // Take a new buffer, since an outgoing packet may still share the one with the partial sum.
  const Buffer result = payload.empty() ? Buffer{} : io.acquire();
  if (!payload.empty()) {
    if (!result) return Verdict::kNoSlotMemory;
    std::memcpy(result.data, payload.data(), payload.size());
  }
  slot.close(header, result, io);
  downlink_.set_window_above(header.window);
  state_.has_fault_above = false;
  if (!was_closed) ring_.on_closed(sequence, io);
  downlink_.queue_result(sequence, header.flags & wire::kLastArrival, io);
  return Verdict::kTaken;
}

Verdict Uplink::on_nack(const wire::Header& header, wire::Bytes body, LaneIo& io) {
  if (body.size() != sizeof(wire::Nack)) return Verdict::kMalformed;
  const auto nack = wire::load<wire::Nack>(body.data());
  const bool answers_poll = nack.poll_sent_at != 0;
  const auto sent_before_poll = static_cast<uint32_t>(nack.poll_sent_at - 1);

  wire::Nack recall;  // Only the children can resend what bypassed a slot.
  nack.missing.for_each([&](uint32_t distance) {
    const uint32_t sequence = header.sequence + distance;
    if (is_drop(ring_.check_range(sequence))) return;
    Slot& lost = ring_.at(sequence);
    if (lost.is_closed() || !lost.is_full() || lost.are_absent(tree_.below)) return;
    const bool is_overdue = answers_poll && !wire::precedes(sent_before_poll, lost.uplink.sent_as);
    if (lost.is_bypassed()) {
      if (!is_overdue) return;
      lost.forget_arrivals();
      lost.uplink.was_recalled = true;
      recall.missing.insert(distance);
    } else if (answers_poll ? is_overdue : lost.uplink.awaits_nack) {
      // A packet that shares the buffer may have a second payload there, so this one takes a copy.
      const auto [again, buffer, bytes] = take_sum(sequence, wire::kRetransmitted);
      io.send(path_, again, {buffer.data, bytes});
    }
  });
  for (uint16_t child = 0; child < tree_.spec.child_count() && !recall.missing.empty(); ++child) {
    downlink_.send(ring_.header(wire::Type::kNack, header.sequence), child, wire::bytes_of(recall),
                   io);
  }
  if (answers_poll) {
    // A path that carries polls may still lose every sum or result, as with a short MTU. Only a
    // wait for another rank shows that nothing is wrong.
    state_.has_fault_above =
        header.parent_unreachable || !nack.missing.empty() || nack.waiting_count == 0;
    state_.polls_since_nack = 0;
    state_.waiting_for = nack.waiting_for;
    state_.waiting_count = nack.waiting_count;
  }
  return Verdict::kTaken;
}

// Relay the ACK to the child whose chunk requested it.
Verdict Uplink::on_ack(const wire::Header& header, LaneIo& io) {
  if (const Verdict verdict = ring_.check_range(header.sequence); is_drop(verdict)) return verdict;
  const Slot& slot = ring_.at(header.sequence);
  const uint16_t member = header.members.first;
  if (slot.is_free() || !tree_.below.contains(member)) return Verdict::kOutOfStep;
  downlink_.send(header, slot.is_bypassed() ? tree_.child_above(member) : slot.last_child(), {},
                 io);
  return Verdict::kTaken;
}

}  // namespace weir::aggregate
