#include "dataplane/aggregate/downlink.hpp"

#include <algorithm>

namespace weir::aggregate {

Downlink::Downlink(const Subtree& tree, uint8_t lane, SlotRing& ring) : tree_(tree), ring_(ring) {
  for (const Child& child : tree.spec.children) {
    children_.push_back({.path = child.path, .tree = child.tree.value_or(tree.spec.id)});
    if (child.tree) children_.back().path.remote.port += lane;
  }
  restart();
}

void Downlink::restart() {
  for (ChildState& child : children_) {
    child.expected = child.bypassed_end = tree_.spec.params.first_sequence;
  }
}

wire::Header Downlink::result_header(wire::Type type, uint32_t sequence) {
  const Slot& closed = ring_.at(sequence);
  wire::Header header = ring_.header(type, sequence);
  header.completions = ring_.completions();
  header.released = ring_.released_by_root();
  header.contributors = tree_.spec.world() - closed.absent_in_job;
  header.telemetry = closed.telemetry();
  header.call = closed.call();
  return header;
}

void Downlink::send_results(uint32_t sequence, wire::Flags flags, LaneIo& io) {
  wire::Header header = result_header(wire::Type::kResult, sequence);
  const Slot& closed = ring_.at(sequence);
  for (uint16_t child = 0; child < tree_.spec.child_count(); ++child) {
    if (closed.are_absent(tree_.members_of(child))) continue;
    send_result(header, child, child == closed.last_child() ? flags : 0, io);
  }
}

bool Downlink::resend_result(uint32_t sequence, uint16_t child, LaneIo& io) {
  const Slot& closed = ring_.at(sequence);
  const uint32_t bytes = tree_.bytes_to(tree_.members_of(child), closed.chunk(), closed.flags());
  if (!closed.buffer() && bytes != 0) return false;
  wire::Header header = result_header(wire::Type::kResult, sequence);
  send_result(header, child, wire::kRetransmitted, io);
  ring_.counters.results_resent.add();
  return true;
}

void Downlink::send_result(wire::Header& header, uint16_t child, wire::Flags flags, LaneIo& io) {
  const Slot& closed = ring_.at(header.sequence);
  header.tree = children_[child].tree;
  header.child = child;
  header.flags = flags | closed.flags();
  io.send_result(children_[child].path, header, closed.buffer(),
                 tree_.bytes_to(tree_.members_of(child), closed.chunk(), closed.flags()));
}

// A child aggregator that has the result gets only the header, so no payload crosses a link twice.
void Downlink::send_direct(wire::Type type, uint32_t sequence, uint16_t member, wire::Flags flags,
                           LaneIo& io) {
  const Slot& closed = ring_.at(sequence);
  const uint16_t child = tree_.child_above(member);
  const bool is_cached =
      children_[child].caches_results && !closed.are_absent(tree_.members_of(child));
  wire::Header header = result_header(type, sequence);
  header.tree = children_[child].tree;
  header.child = child;
  header.flags = flags | closed.flags() | (is_cached ? wire::kUseCachedResult : 0);
  header.members.first = member;
  io.send_result(children_[child].path, header, closed.buffer(),
                 is_cached ? 0 : closed.chunk().bytes);
}

void Downlink::nack_gap(uint16_t child, uint32_t sequence, LaneIo& io) {
  const uint32_t expected = children_[child].expected;
  if (wire::precedes(sequence, expected)) return;
  children_[child].expected = sequence + 1;
  if (sequence == expected) [[likely]] {
    return;
  }
  wire::Nack nack;
  const uint32_t skipped = std::min(sequence - expected, wire::ChunkSet::kReach);
  for (uint32_t distance = 0; distance < skipped; ++distance) nack.missing.insert(distance);
  ring_.counters.chunks_requested.add(skipped);
  send(ring_.header(wire::Type::kNack, expected), child, wire::bytes_of(nack), io);
}

// From the start of the ring, or 0 if the ring has moved past it.
uint32_t Downlink::bypassed_distance(uint16_t child) const {
  const uint32_t distance = children_[child].bypassed_end - ring_.oldest();
  return distance <= ring_.size() ? distance : 0;
}

void Downlink::note_bypassed(uint16_t child, uint32_t sequence) {
  children_[child].bypassed_end =
      ring_.oldest() + std::max(bypassed_distance(child), sequence + 1 - ring_.oldest());
}

void Downlink::send_ack(const wire::Header& contribution, LaneIo& io) {
  wire::Header ack = ring_.header(wire::Type::kAck, contribution.sequence);
  ack.flags = contribution.flags & wire::kCongested;
  ack.members.first = contribution.members.first;
  ack.ack_from = ring_.oldest() + bypassed_distance(contribution.child);
  send(ack, contribution.child, {}, io);
}

void Downlink::announce_epoch(LaneIo& io) {
  const uint32_t first = tree_.spec.params.first_sequence;
  if (ring_.first_open() != first) return;
  for (uint16_t child = 0; child < tree_.spec.child_count(); ++child) {
    if (ring_.at(first).has_all(tree_.members_of(child))) continue;
    send(ring_.header(wire::Type::kNewEpoch, first), child, {}, io);
  }
}

void Downlink::send(wire::Header header, uint16_t child, wire::Bytes body, LaneIo& io) const {
  header.tree = children_[child].tree;
  header.child = child;
  header.completions = ring_.completions();
  io.send(children_[child].path, header, body);
}

}  // namespace weir::aggregate
