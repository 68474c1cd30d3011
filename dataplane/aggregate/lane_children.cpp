// A lane's exchange with its children.
#include <algorithm>

#include "dataplane/aggregate/lane.hpp"

namespace weir::aggregate {
namespace {

using wire::precedes;
constexpr auto kRelaxed = std::memory_order_relaxed;

// A mean of whole numbers is truncated, so only the root can take it.
bool is_for_the_root(const wire::Call& call) {
  return call.op == wire::Op::kAvg && !wire::is_float(call.dtype);
}

bool may_contribute(const wire::Header& header, Members own, bool is_reproducible) {
  const Members members{header.first_member, header.contributors};
  if (members.count == 0 || !own.contains(members) || header.call.is_roll_call != 0) return false;
  // A call that is played again has no roster, so an absent rank never gets an unwritten buffer.
  const bool is_replayed = (header.preamble.flags & (wire::kFinal | wire::kMoot)) != 0;
  if (header.call.has_roster != 0 && (is_reproducible || is_replayed)) return false;
  // Summing in order takes each child whole.
  return members == own || !is_reproducible || is_for_the_root(header.call);
}

// 0 for a sequence number that the ring has left behind.
uint32_t distance_in_ring(uint32_t sequence, uint32_t oldest, size_t slots) {
  return sequence - oldest <= slots ? sequence - oldest : 0;
}

// Its children would otherwise take each other for late, and never give the tree up.
uint8_t recall_flag(const Slot& slot, bool is_cut_off) {
  return slot.notes.was_recalled && is_cut_off ? wire::kCutOff : 0;
}

bool holds_roll_call(const Slot& slot) { return !slot.is_free() && slot.call().is_roll_call != 0; }

// A rank whose query is about a roll call has made another call, and that must show.
bool misses(const Slot& slot, Members asker) {
  return holds_roll_call(slot) || !(slot.is_closed() || slot.has_all(asker));
}

uint8_t passed_flag(const Slot& slot) {
  return !slot.is_free() && slot.passes() ? wire::kPassed : 0;
}

}  // namespace

Verdict Lane::contribute(const wire::Header& header, wire::Bytes body, bool marked, LaneIo& io) {
  const uint32_t sequence = header.sequence;
  if (const Verdict verdict = check_range(sequence); is_drop(verdict)) return verdict;
  const Members members{header.first_member, header.contributors};
  const Members own = tree_.children[header.child].members;
  const uint8_t flags = header.preamble.flags;
  const uint32_t roster_bytes = header.call.has_roster != 0 ? roster_bytes_ : 0;
  if (!may_contribute(header, own, tree_.reproducible) || body.size() < roster_bytes) {
    return Verdict::kMalformed;
  }
  const wire::Bytes payload = body.subspan(roster_bytes);

  Slot& target = slot(sequence);
  if (target.is_free()) {
    if (!wire::is_valid(header.call, tree_.world(), tree_.chunk_bytes)) return Verdict::kMalformed;
    const wire::Chunk chunk = wire::locate(header.call, tree_.world());
    if (payload.size() != bytes_from(members, chunk, flags)) return Verdict::kMalformed;
    if (const Verdict verdict = open(target, header, chunk, body, io); is_drop(verdict))
      return verdict;
    if (target.overlaps(members)) return Verdict::kOutOfStep;
  } else if (!holds_roll_call(target) && (target.is_closed() || target.overlaps(members))) {
    return Verdict::kDuplicate;
  } else if (header.call != target.call()) {
    return refuse(target, header, io);
  } else if (payload.size() != bytes_from(members, target.chunk(), flags)) {
    return Verdict::kMalformed;
  }
  if (!target.take(header, payload, marked, io)) return Verdict::kNoSlotMemory;
  counters_.bytes_in.add(payload.size());
  request_skipped(header.child, sequence, io);
  if (target.notes.sample != Sample::kNone && target.has_all(own)) note_arrival(target, header, io);

  uint32_t& passed_end = passed_end_[header.child];
  if (target.passes()) {
    target.notes.forwarded_as = ++uplink_.forwards;
    passed_end = oldest_ + std::max(distance_in_ring(passed_end, oldest_, slots_.size()),
                                    sequence + 1 - oldest_);
    pass_on(header, body, marked, io);
  } else if (!target.is_full()) {
    if ((flags & wire::kWantsReceipt) == 0) return Verdict::kTaken;
    // What has passed may still be in a queue, so this receipt must not speak for it.
    wire::Header receipt = header;
    receipt.held_by_all = oldest_ + distance_in_ring(passed_end, oldest_, slots_.size());
    send_receipt(receipt, header.child, marked, io);
  } else if (tree_.parent) {
    if (roster_bytes != 0) target.prepend(body.first(roster_bytes));
    forward(sequence, flags & wire::kWantsReceipt, io);
  } else {
    target.close();
    note_closed(sequence, io);
    send_results(sequence, wire::kClosedIt, io);
  }
  return Verdict::kTaken;
}

// Whether a slot sums or passes is decided once, so no partial sum can overlap what went before it.
Verdict Lane::open(Slot& slot, const wire::Header& header, const wire::Chunk& chunk,
                   wire::Bytes body, LaneIo& io) {
  const wire::Call& call = header.call;
  bool passes = tree_.parent && (is_for_the_root(call) || call.is_roll_call != 0);
  Buffer buffer;
  slot.notes = {};
  if (!passes && (bytes_from(below_, chunk, 0) != 0 || call.has_roster != 0)) {
    slot.notes.has_allowance = allowance_.take();
    if (slot.notes.has_allowance) buffer = io.acquire();
    if (!buffer) {
      release_allowance(slot);
      if (!tree_.parent || tree_.reproducible) return Verdict::kNoSlotMemory;
      passes = true;
    }
  }
  slot.open(header, chunk, buffer, passes);
  counters_.opened.add();
  if (passes && call.is_roll_call == 0) counters_.passed.add();
  if (call.is_roll_call != 0 || call.has_roster != 0) excuse(slot, body);
  if (index_ == 0) slot.notes.sample = punctuality_.choose(header);
  if (slot.notes.sample != Sample::kNone) slot.notes.opened_at = io.now();
  return Verdict::kTaken;
}

void Lane::note_arrival(Slot& slot, const wire::Header& header, LaneIo& io) {
  if (slot.notes.sample == Sample::kNone) return;
  // After a roll call has closed, a rank's progress thread answers, however late its caller is.
  if (!slot.is_closed())
    punctuality_.note(slot.notes.sample, header.child, io.now() - slot.notes.opened_at);
  if (slot.notes.sample != Sample::kStart) return;
  slot.notes.pause_us = header.held_by_all;
  punctuality_.note_pause(header.child, slot.notes.pause_us);
}

// Ranks that disagree on a call split it differently among lanes, so later calls meet out of step.
// Chunk 0 of every call is on one lane, where the real disagreement shows.
Verdict Lane::refuse(const Slot& slot, const wire::Header& header, LaneIo& io) const {
  wire::Call other = slot.call();
  other.chunk = header.call.chunk;
  if (other.is_roll_call == header.call.has_roster &&
      other.has_roster == header.call.is_roll_call) {
    other.is_roll_call = header.call.is_roll_call;
    other.has_roster = header.call.has_roster;
  }
  if (other.number != header.call.number || other == header.call) return Verdict::kOutOfStep;
  if (!wire::is_valid(header.call, tree_.world(), tree_.chunk_bytes)) return Verdict::kMalformed;
  io.raise(mismatch(slot, header));
  return Verdict::kMismatch;
}

Fault Lane::mismatch(const Slot& slot, const wire::Header& header) const {
  return {.kind = Fault::Kind::kMismatch,
          .tree = tree_.id,
          .child = header.child,
          .rank = tree_.ranks[header.first_member],
          .other_rank = tree_.ranks[slot.first_member()],
          .key = tree_.key,
          .call = header.call,
          .other_call = slot.call()};
}

// Ranks send in order, so a gap is a loss. Saying so at once saves the child a round trip.
void Lane::request_skipped(uint16_t child, uint32_t sequence, LaneIo& io) {
  const uint32_t expected = expected_[child];
  if (precedes(sequence, expected)) return;
  expected_[child] = sequence + 1;
  if (sequence == expected) [[likely]]
    return;

  wire::Report report;
  const uint32_t skipped = std::min(sequence - expected, wire::ChunkSet::kReach);
  for (uint32_t distance = 0; distance < skipped; ++distance) report.missing.insert(distance);
  counters_.chunks_requested.add(skipped);
  send_report(report, child, expected, 0, io);
}

Verdict Lane::answer(const wire::Header& header, wire::Bytes body, LaneIo& io) {
  if (body.size() != sizeof(wire::Query)) return Verdict::kMalformed;
  const auto query = wire::load<wire::Query>(body.data());
  const Members asker = tree_.children[header.child].members;
  wire::Report report{.query_sent_at = query.sent_at};
  wire::ChunkSet for_parent;
  bool waits_for_parent = false;
  uint8_t flags = 0;

  query.chunks.for_each([&](uint32_t distance) {
    const uint32_t sequence = header.sequence + distance;
    if (is_drop(check_range(sequence))) return;
    Slot& asked = slot(sequence);
    flags |= passed_flag(asked);
    if (misses(asked, asker)) {
      report.missing.insert(distance);
      counters_.chunks_requested.add();
    } else if (asked.is_closed() && precedes(header.progress, asked.notes.closed_as)) {
      ++report.closed_count;
    } else if (asked.is_closed()) {
      if (!resend_result(sequence, header.child, io)) for_parent.insert(distance);
    } else if (!asked.is_full()) {
      if (report.waiting_count == 0) note_wait(sequence, report, io);
      flags |= recall_flag(asked, uplink_.is_cut_off);
    } else {
      note_parents_wait(report);
      // All its children wait for it, and one of them is enough to ask while answers come.
      waits_for_parent = true;
      const bool is_in_doubt = uplink_.is_cut_off || uplink_.unanswered >= tree_.child_count();
      if (header.child == asked.first_child() || is_in_doubt) for_parent.insert(distance);
    }
  });

  const bool needs_parent = waits_for_parent || !for_parent.empty();
  if (needs_parent && is_cut_off()) flags |= wire::kCutOff;
  send_report(report, header.child, header.sequence, flags, io);

  const bool summons = (header.preamble.flags & wire::kSummons) != 0 && report.missing.empty();
  if (tree_.parent && (summons || !for_parent.empty())) {
    ask_parent(header, for_parent, io);
  } else if (waits_for_parent) {
    ++uplink_.unanswered;
  }
  if (summons) summon(io);
  return Verdict::kTaken;
}

// False if only the parent has kept it.
bool Lane::resend_result(uint32_t sequence, uint16_t child, LaneIo& io) {
  const Slot& closed = slot(sequence);
  const Members members = tree_.children[child].members;
  if (!closed.buffer() && bytes_to(members, closed.chunk(), closed.flags()) != 0) return false;
  wire::Header result = result_header(sequence);
  send_result(result, child, wire::kResent, io);
  counters_.results_resent.add();
  return true;
}

void Lane::note_parents_wait(wire::Report& report) const {
  if (report.waiting_count != 0) return;
  report.waiting_for = uplink_.waiting_for;
  report.waiting_count = std::max<uint16_t>(uplink_.waiting_count, 1);
}

void Lane::note_wait(uint32_t sequence, wire::Report& report, LaneIo& io) {
  const Slot& open = slot(sequence);
  report.waiting_count = open.lacking_count();
  for (uint16_t child = 0; child < tree_.child_count(); ++child) {
    const Members members = tree_.children[child].members;
    const bool absent = open.lacks(members);
    stuck_on_[child].store(absent, kRelaxed);
    if (!absent) continue;
    const uint16_t rank = tree_.ranks[members.first];
    // Below another aggregator, only that one knows who is late.
    if (report.waiting_for == wire::kEveryRank && !tree_.children[child].tree) {
      report.waiting_for = rank;
    }
    if (common_.gone[child].load(kRelaxed)) {
      io.raise({.kind = Fault::Kind::kChildIsGone,
                .tree = tree_.id,
                .child = child,
                .rank = rank,
                .key = tree_.key,
                .call = open.call()});
    }
  }
  stuck_sequence_ = sequence;
  stuck_.store(true, std::memory_order_release);
}

// An epoch opens with one chunk, so a child that has not sent it may not know of the epoch.
void Lane::summon(LaneIo& io) {
  if (first_open_ != tree_.first_sequence) return;
  const Slot& opening = slot(first_open_);
  for (uint16_t child = 0; child < tree_.child_count(); ++child) {
    const Members members = tree_.children[child].members;
    if (!opening.has_all(members)) send_report({}, child, first_open_, wire::kSummons, io);
  }
}

wire::Header Lane::result_header(uint32_t sequence) {
  wire::Header header = header_for(wire::Type::kResult, sequence);
  header.held_by_all = held_by_all_;
  header.contributors = tree_.world() - slot(sequence).notes.absent;
  header.telemetry = slot(sequence).telemetry();
  header.call = slot(sequence).call();
  return header;
}

void Lane::send_results(uint32_t sequence, uint8_t for_last_child, LaneIo& io) {
  wire::Header header = result_header(sequence);
  const Slot& closed = slot(sequence);
  for (uint16_t child = 0; child < tree_.child_count(); ++child) {
    if (closed.excuses(tree_.children[child].members)) continue;
    send_result(header, child, child == closed.last_child() ? for_last_child : 0, io);
  }
  if (tree_.parent) return;
  closed.heard().for_each(
      [&](uint16_t member) { send_direct(sequence, member, wire::kCounted, io); });
}

void Lane::send_result(wire::Header& header, uint16_t child, uint8_t flags, LaneIo& io) {
  const Slot& closed = slot(header.sequence);
  address(header, child);
  header.preamble.flags = flags | wire::kCounted | closed.flags();
  io.send_result(paths_[child], header, closed.buffer(),
                 bytes_to(tree_.children[child].members, closed.chunk(), closed.flags()));
}

void Lane::send_report(const wire::Report& report, uint16_t child, uint32_t base, uint8_t flags,
                       LaneIo& io) const {
  wire::Header header = header_for(wire::Type::kReport, base);
  header.preamble.flags = flags;
  address(header, child);
  io.send(paths_[child], header, wire::bytes_of(report));
}

// A receipt is the chunk's own header, sent back.
void Lane::send_receipt(wire::Header receipt, uint16_t child, bool marked, LaneIo& io) const {
  receipt.preamble.type = wire::Type::kReceipt;
  if (marked) receipt.preamble.flags |= wire::kCongested;
  address(receipt, child);
  receipt.progress = closings_;
  io.send(paths_[child], receipt, {});
}

}  // namespace weir::aggregate
