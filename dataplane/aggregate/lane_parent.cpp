// A lane's exchange with its parent.
#include <cstring>

#include "dataplane/aggregate/lane.hpp"

namespace weir::aggregate {

using wire::precedes;

wire::Header Lane::upward(wire::Header header) const {
  header.tree = tree_.parent->tree;
  header.child = tree_.parent->child;
  return header;
}

void Lane::forward(uint32_t sequence, uint8_t flags, LaneIo& io) {
  Slot& full = slot(sequence);
  wire::Header header = upward(header_for(wire::Type::kContribution, sequence));
  header.preamble.flags = flags | full.flags();
  header.progress = full.least_progress();
  header.held_by_all = full.notes.pause_us;
  header.first_member = below_.first;
  header.contributors = below_.count;
  header.telemetry = full.telemetry();
  header.call = full.call();
  io.send_result(parent_path_, header, full.buffer(),
                 bytes_from(below_, full.chunk(), full.flags()) +
                     (full.call().has_roster != 0 ? roster_bytes_ : 0));

  full.notes.forwarded_as = ++uplink_.forwards;
  full.notes.awaits_nack = !precedes(sequence, uplink_.next);
  if (full.notes.awaits_nack) uplink_.next = sequence + 1;
}

void Lane::pass_on(const wire::Header& header, wire::Bytes payload, bool marked, LaneIo& io) const {
  wire::Header passed = upward(header);
  if (marked) passed.preamble.flags |= wire::kCongested;
  io.send(parent_path_, passed, payload);
}

// With no timer, the count of chunks sent stands for the time.
void Lane::ask_parent(const wire::Header& asked, const wire::ChunkSet& chunks, LaneIo& io) {
  wire::Header header = upward(header_for(wire::Type::kQuery, asked.sequence));
  header.preamble.flags = asked.preamble.flags & wire::kSummons;
  header.progress = uplink_.closings_seen;
  io.send(parent_path_, header,
          wire::bytes_of(wire::Query{uint64_t{uplink_.forwards} + 1, chunks}));
  ++uplink_.unanswered;
}

// Each child may have a question or two on its way.
bool Lane::is_cut_off() const {
  return uplink_.is_cut_off || uplink_.unanswered > 2U * tree_.child_count();
}

Verdict Lane::from_parent(const wire::Header& header, wire::Bytes body, bool marked, LaneIo& io) {
  if (header.child != tree_.parent->child) return Verdict::kMalformed;
  uplink_.unanswered = 0;
  if (header.progress - uplink_.closings_seen <= 2 * tree_.window) {
    uplink_.closings_seen = header.progress;
  }
  const bool is_direct = (header.preamble.flags & wire::kDirect) != 0;
  // Ranks send as far as this lets them, so the ring must have moved on as the root's has.
  if ((is_direct || header.preamble.type == wire::Type::kResult) &&
      precedes(held_by_all_, header.held_by_all)) {
    held_by_all_ = header.held_by_all;
    release_before(held_by_all_, io);
  }
  if (is_direct) return to_member(header, body, marked, io);
  switch (header.preamble.type) {
    case wire::Type::kResult:
      return on_result(header, body, marked, io);
    case wire::Type::kReport:
      return on_report(header, body, io);
    case wire::Type::kReceipt:
      return on_receipt(header, marked, io);
    default:
      return Verdict::kMalformed;
  }
}

Verdict Lane::on_result(const wire::Header& header, wire::Bytes payload, bool marked, LaneIo& io) {
  const uint32_t sequence = header.sequence;
  if (const Verdict verdict = check_range(sequence); is_drop(verdict)) return verdict;
  Slot& waiting = slot(sequence);
  if (waiting.is_free() || header.call != waiting.call() ||
      !(waiting.is_full() || waiting.passes())) {
    return Verdict::kOutOfStep;
  }
  if (payload.size() != bytes_to(below_, waiting.chunk(), header.preamble.flags)) {
    return Verdict::kMalformed;
  }
  // A result that was not kept comes again for the child that lost it.
  const bool was_closed = waiting.is_closed();
  const bool is_fetched = (header.preamble.flags & wire::kResent) != 0 && !payload.empty();
  if (was_closed && (waiting.buffer() || !is_fetched)) return Verdict::kDuplicate;

  // A new buffer, since a copy of the partial sum may still be on its way out.
  const Buffer result = payload.empty() ? Buffer{} : io.acquire();
  if (!payload.empty()) {
    if (!result) return Verdict::kNoSlotMemory;
    std::memcpy(result.data, payload.data(), payload.size());
  }
  waiting.close(header, result, marked, io);
  uplink_.is_cut_off = false;
  if (!was_closed) note_closed(sequence, io);
  send_results(sequence, header.preamble.flags & wire::kClosedIt, io);
  if (tree_.memory != Memory::kReserved) {
    waiting.release_buffers(io);
    release_allowance(waiting);
  }
  return Verdict::kTaken;
}

Verdict Lane::on_report(const wire::Header& header, wire::Bytes body, LaneIo& io) {
  if (body.size() != sizeof(wire::Report)) return Verdict::kMalformed;
  if ((header.preamble.flags & wire::kSummons) != 0) summon(io);
  const auto report = wire::load<wire::Report>(body.data());
  const bool asked = report.query_sent_at != 0;
  const auto forwards_then = static_cast<uint32_t>(report.query_sent_at - 1);

  wire::Report for_children;  // Only they have what passed.
  report.missing.for_each([&](uint32_t distance) {
    const uint32_t sequence = header.sequence + distance;
    if (is_drop(check_range(sequence))) return;
    Slot& lost = slot(sequence);
    if (lost.is_closed() || !lost.is_full() || lost.excuses(below_)) return;
    const bool is_overdue = asked && !precedes(forwards_then, lost.notes.forwarded_as);
    if (lost.passes()) {
      if (!is_overdue) return;
      lost.forget_arrivals();
      lost.notes.was_recalled = true;
      for_children.missing.insert(distance);
    } else if (asked ? is_overdue : lost.notes.awaits_nack) {
      forward(sequence, wire::kResent, io);
    }
  });
  for (uint16_t child = 0; child < tree_.child_count() && !for_children.missing.empty(); ++child) {
    send_report(for_children, child, header.sequence, 0, io);
  }
  if (asked) {
    // A path that carries questions may still lose every sum or result, as with a short MTU.
    uplink_.is_cut_off = (header.preamble.flags & wire::kCutOff) != 0 || !report.missing.empty() ||
                         report.waiting_count == 0;
    uplink_.waiting_for = report.waiting_for;
    uplink_.waiting_count = report.waiting_count;
  }
  return Verdict::kTaken;
}

// It goes to the child whose chunk asked for it.
Verdict Lane::on_receipt(const wire::Header& header, bool marked, LaneIo& io) {
  if (const Verdict verdict = check_range(header.sequence); is_drop(verdict)) return verdict;
  const Slot& parked = slot(header.sequence);
  if (parked.is_free() || !below_.contains(header.first_member)) return Verdict::kOutOfStep;
  send_receipt(header, parked.passes() ? child_above(header.first_member) : parked.last_child(),
               marked, io);
  return Verdict::kTaken;
}

}  // namespace weir::aggregate
