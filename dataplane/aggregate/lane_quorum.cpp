// A lane's part in quorums: roll calls, and results for the ranks that missed one. Both are direct
// exchanges between one rank and the root, which the lanes between them note and relay.
#include <algorithm>
#include <cstring>

#include "dataplane/aggregate/lane.hpp"

namespace weir::aggregate {
namespace {

// An answer to a roll call, or an absent rank's request for a result.
bool is_request(const wire::Header& header, wire::Bytes body, const TreeSpec& tree) {
  if (tree.reproducible) return false;
  if (header.call.is_roll_call != 0) {
    return header.lane == 0 && body.size() == wire::roll_call_bytes(tree.world());
  }
  return header.call.has_roster != 0 && body.size() == wire::roster_bytes(tree.world());
}

wire::Header relayed_by(const TreeSpec& tree, wire::Header header) {
  header.preamble.flags &= ~wire::kKeepsResults;
  if (tree.memory == Memory::kReserved) header.preamble.flags |= wire::kKeepsResults;
  return header;
}

}  // namespace

Verdict Lane::from_member(const wire::Header& header, wire::Bytes body, bool marked, LaneIo& io) {
  const uint16_t member = header.first_member;
  const Child& child = tree_.children[header.child];
  if (!child.members.contains(member)) return Verdict::kMalformed;
  if (header.preamble.type == wire::Type::kQuery) return on_probe(header, io);

  const uint32_t sequence = header.sequence;
  const bool is_roll_call = header.call.is_roll_call != 0;
  if (const Verdict verdict = check_range(sequence); is_drop(verdict)) return verdict;
  if (!is_request(header, body, tree_)) return Verdict::kMalformed;
  Slot& target = slot(sequence);
  if (target.is_free()) {
    if (!wire::is_valid(header.call, tree_.world(), tree_.chunk_bytes)) return Verdict::kMalformed;
    const wire::Chunk chunk = wire::locate(header.call, tree_.world());
    if (const Verdict verdict = open(target, header, chunk, body, io); is_drop(verdict)) {
      return verdict;
    }
  } else if (header.call != target.call()) {
    return refuse(target, header, io);
  }
  if (!target.excused().has(member)) return Verdict::kOutOfStep;
  if (is_roll_call && !tree_.parent && !has_same_terms(target, header, body, io)) {
    return Verdict::kMismatch;
  }

  const bool is_first = target.hear(header);
  keeps_results_[header.child] = child.tree && (header.preamble.flags & wire::kKeepsResults) != 0;
  // The direct packets of an aggregator's ranks may run ahead of its own sums.
  if (!child.tree || sequence == expected_[header.child])
    request_skipped(header.child, sequence, io);
  if (is_first && is_roll_call) note_answer(target, header, body, io);

  wire::Report wait;
  if (!is_first && !target.is_closed()) note_wait(sequence, wait, io);
  if (tree_.parent) {
    pass_on(relayed_by(tree_, header), body, marked, io);
  } else if (target.is_closed()) {
    send_direct(sequence, member, wire::kCounted | (is_first ? wire::kClosedIt : wire::kResent),
                io);
  } else if (is_roll_call && ends_roll_call(target, header, body, is_first)) {
    close_roll_call(header, body, io);
    return Verdict::kTaken;
  } else if (!is_first) {
    send_hold(wait, header, io);
  }
  if (is_first && target.is_settled()) settle(sequence, io);
  return Verdict::kTaken;
}

// A rank with nothing in flight asks whether a call has started without it, or whether the ranks
// that are behind have made room.
Verdict Lane::on_probe(const wire::Header& header, LaneIo& io) {
  wire::Report wait;
  if (slot(first_open_).is_closed() && !slot(first_open_).is_settled()) {
    note_wait(first_open_, wait, io);
  }
  if (tree_.parent) {
    pass_on(header, {}, false, io);
    return Verdict::kTaken;
  }
  send_hold(wait, header, io);
  const Slot& next = slot(header.sequence);
  if (!is_drop(check_range(header.sequence)) && next.is_closed() && next.call().is_roll_call != 0) {
    send_direct(header.sequence, header.first_member, 0, io);
  }
  return Verdict::kTaken;
}

// A roll call excuses everyone, since no rank's answer is summed.
void Lane::excuse(Slot& opened, wire::Bytes body) {
  if (opened.call().is_roll_call != 0) {
    opened.excuse(below_);
    if (tree_.parent) return;
    std::memcpy(opened.buffer().data, body.data(), body.size());
    attendance_.begin();
    return;
  }
  wire::for_each_absent(body, tree_.world(), [&](uint16_t rank) {
    ++opened.notes.absent;
    if (below_.contains(common_.members[rank])) opened.excuse({common_.members[rank], 1});
  });
}

bool Lane::has_same_terms(const Slot& roll, const wire::Header& header, wire::Bytes body,
                          LaneIo& io) const {
  const auto terms = wire::load<wire::RollCall>(body.data()).terms;
  const auto other_terms = wire::load<wire::RollCall>(roll.buffer().data).terms;
  if (terms == other_terms) return true;
  Fault fault = mismatch(roll, header);
  fault.terms = terms;
  fault.other_terms = other_terms;
  io.raise(fault);
  return false;
}

void Lane::note_answer(Slot& roll, const wire::Header& header, wire::Bytes body, LaneIo& io) {
  const uint32_t late_us = wire::load<wire::RollCall>(body.data()).late_us;
  punctuality_.note(Sample::kStart, header.child, std::chrono::microseconds(late_us));
  punctuality_.note_pause(header.child, late_us);
  if (!roll.lacks(tree_.children[header.child].members)) note_arrival(roll, header, io);
  if (!tree_.parent && !roll.is_closed()) attendance_.note_arrival(io.now());
}

// The rank that completes the quorum times the grace, so the lane needs no timer.
bool Lane::ends_roll_call(Slot& roll, const wire::Header& header, wire::Bytes body,
                          bool is_first) const {
  const uint8_t flags = header.preamble.flags;
  if (is_first && roll.heard().size() == wire::load<wire::RollCall>(body.data()).needed) {
    roll.notes.timekeeper = header.first_member;
  }
  return (flags & wire::kFinal) != 0 || roll.heard().size() == tree_.world() ||
         ((flags & wire::kImpatient) != 0 && header.first_member == roll.notes.timekeeper);
}

void Lane::close_roll_call(const wire::Header& header, wire::Bytes body, LaneIo& io) {
  Slot& roll = slot(header.sequence);
  std::byte* const result = roll.buffer().data;
  std::byte* const roster = result + sizeof(wire::RollCall);
  const uint8_t is_final = header.preamble.flags & wire::kFinal;
  if (is_final != 0) {
    std::memcpy(result, body.data(), body.size());
  } else {
    auto outcome = wire::load<wire::RollCall>(body.data());
    const Attendance::Advice advice = attendance_.close(outcome.terms, io.now());
    outcome.next_needed = advice.needed;
    outcome.next_grace_us = wire::to_microseconds(advice.grace);
    wire::store(result, outcome);
    std::memset(roster, 0, roster_bytes_);
    for (uint16_t member = 0; member < tree_.world(); ++member) {
      const uint16_t rank = tree_.ranks[member];
      if (!roll.heard().has(member)) roster[rank / 8] |= std::byte{1} << rank % 8;
    }
  }
  wire::for_each_absent({roster, roster_bytes_}, tree_.world(),
                        [&](uint16_t /*rank*/) { ++roll.notes.absent; });
  roll.close(is_final);
  note_closed(header.sequence, io);
  // To the others it is a notice, and they have yet to answer.
  for (uint16_t member = 0; member < tree_.world(); ++member) {
    send_direct(header.sequence, member, roll.heard().has(member) ? wire::kCounted : 0, io);
  }
}

Verdict Lane::to_member(const wire::Header& header, wire::Bytes body, bool marked, LaneIo& io) {
  if (!below_.contains(header.first_member)) return Verdict::kMalformed;
  const uint32_t sequence = header.sequence;
  const uint8_t flags = header.preamble.flags | (marked ? wire::kCongested : 0);
  Slot& asked = slot(sequence);
  const bool is_open_here = header.preamble.type == wire::Type::kResult &&
                            !is_drop(check_range(sequence)) && !asked.is_free() &&
                            asked.call() == header.call;
  if ((flags & wire::kMoot) != 0) {
    if (!is_open_here || !asked.is_closed() || !asked.buffer()) return Verdict::kOutOfStep;
    send_direct(sequence, header.first_member, flags & ~wire::kMoot, io);
    return Verdict::kTaken;
  }
  // No ordinary result comes for a slot to which nobody below contributes.
  if (is_open_here && !asked.is_closed() && asked.excused().size() == below_.count) {
    asked.close(header, {}, marked, io);
    release_allowance(asked);
    note_closed(sequence, io);
  }
  wire::Header relayed = header;
  relayed.preamble.flags = flags;
  relayed.progress = closings_;
  address(relayed, child_above(header.first_member));
  io.send(paths_[relayed.child], relayed, body);
  return Verdict::kTaken;
}

// A child that has the result anyway gets only the header, so it crosses no link twice.
void Lane::send_direct(uint32_t sequence, uint16_t member, uint8_t flags, LaneIo& io) {
  const Slot& closed = slot(sequence);
  const uint16_t child = child_above(member);
  const bool has_it = keeps_results_[child] && !closed.excuses(tree_.children[child].members);
  wire::Header header = result_header(sequence);
  address(header, child);
  header.preamble.flags = flags | wire::kDirect | closed.flags() | (has_it ? wire::kMoot : 0);
  header.first_member = member;
  io.send_result(paths_[child], header, closed.buffer(), has_it ? 0 : closed.chunk().bytes);
}

void Lane::send_hold(const wire::Report& wait, const wire::Header& asked, LaneIo& io) const {
  wire::Header header = header_for(wire::Type::kReport, asked.sequence);
  header.preamble.flags = wire::kDirect;
  header.held_by_all = held_by_all_;
  header.first_member = asked.first_member;
  address(header, asked.child);
  io.send(paths_[asked.child], header, wire::bytes_of(wait));
}

}  // namespace weir::aggregate
