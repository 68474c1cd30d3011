#include "dataplane/aggregate/downlink.hpp"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

namespace weir::aggregate {
namespace {

// Puts the next result's payload into the packet of the one before it, if every child gets both.
bool join(ResultBatch::Result& result, const ResultBatch::Result& next) {
  const wire::Call& call = result.header.call;
  if (result.payload_bytes == 0 || call.collective != wire::Collective::kAllreduce ||
      !wire::has_room(result.header, result.payload_bytes, next.payload_bytes != 0) ||
      !wire::follows(result.header, next.header, 1)) {
    return false;
  }
  std::memcpy(result.slot->buffer().data + result.payload_bytes, next.slot->buffer().data,
              next.payload_bytes);
  result.payload_bytes += next.payload_bytes;
  result.last = next.slot;
  result.for_last_child = next.for_last_child;
  result.header.completions = next.header.completions;
  return true;
}

}  // namespace

Downlink::Downlink(const Subtree& tree, uint8_t lane, SlotRing& ring)
    : paths(tree.spec, lane), tree_(tree), ring_(ring), children_(tree.spec.children.size()) {
  restart();
}

void Downlink::restart() {
  for (ChildState& child : children_) {
    child.expected = child.checked_end = child.bypassed_end = tree_.spec.params.first_sequence;
    child.reordering.settle_at_once(child.expected, {});
  }
}

wire::Header Downlink::result_header(wire::Type type, uint32_t sequence) {
  const Slot& closed = ring_.at(sequence);
  wire::Header header = ring_.header(type, sequence);
  header.completions = ring_.completions();
  header.released = ring_.released_by_root();
  header.contributors = tree_.spec.world() - closed.absent_in_job;
  header.flags = closed.flags();
  header.telemetry = closed.telemetry();
  header.call = closed.call();
  if (type != wire::Type::kResult) return header;
  header.window = ring_.window();
  if (window_above_ != 0 && (header.window == 0 || window_above_ < header.window)) {
    header.window = window_above_;
  }
  return header;
}

void Downlink::queue_result(uint32_t sequence, wire::Flags flags, LaneIo& io) {
  const uint32_t bytes = wire::kHeaderBytes + ring_.at(sequence).payload_bytes();
  if (queued_bytes_ + bytes > ResultBatch::kMaxBytes) flush(io);
  queued_[queued_count_++] = {sequence, ring_.completions(), flags};
  queued_bytes_ += bytes;
  const bool is_full =
      queued_count_ == queued_.size() || queued_bytes_ + bytes > ResultBatch::kMaxBytes;
  if (is_full) flush(io);
}

void Downlink::send_queued(LaneIo& io) {
  // Most batches are short, so only the results in use are constructed.
  union Results {
    Results() {}
    std::array<ResultBatch::Result, ResultBatch::kMaxResults> all;
  } results;
  size_t count = 0;
  const std::span queued = std::span(queued_).first(std::exchange(queued_count_, 0));
  for (const auto& [sequence, completions, flags] : queued) {
    // Children that claim a result before they have it get its slot released.
    if (wire::precedes(sequence, ring_.oldest())) continue;
    const Slot& closed = ring_.at(sequence);
    auto& result = *new (&results.all[count])
                       ResultBatch::Result{result_header(wire::Type::kResult, sequence), &closed,
                                           &closed, closed.payload_bytes(), flags};
    result.header.completions = completions;
    if (count != 0) {
      ResultBatch::Result& before = results.all[count - 1];
      if (join(before, result)) continue;
      before.may_be_left_out =
          wire::may_bundle(before.header) && wire::follows(before.header, result.header, 1);
    }
    ++count;
  }
  queued_bytes_ = 0;
  ResultBatch batch(tree_, paths.all(), std::span(results.all).first(count));
  io.send_results(batch);

  if (tree_.spec.memory == Memory::kReserved) return;
  for (const Queued& each : queued) {
    if (wire::precedes(each.sequence, ring_.oldest())) continue;
    Slot& passed = ring_.at(each.sequence);
    passed.release_buffers(io);
    ring_.return_quota(passed);
  }
}

bool Downlink::resend_result(uint32_t sequence, uint16_t child, LaneIo& io) {
  flush(io);
  const Slot& closed = ring_.at(sequence);
  const uint32_t bytes = tree_.bytes_to(tree_.members_of(child), closed.chunk(), closed.flags());
  if (!closed.buffer() && bytes != 0) return false;
  wire::Header header = result_header(wire::Type::kResult, sequence);
  header.tree = paths[child].tree;
  header.child = child;
  header.flags |= wire::kRetransmitted;
  // A packet that shares the buffer may have a second payload there, so this one takes a copy.
  io.send(paths[child].path, header, {closed.buffer().data, bytes});
  ring_.counters.results_resent.add();
  return true;
}

// A child aggregator that has the result gets only the header, so no payload crosses a link twice.
void Downlink::send_direct(wire::Type type, uint32_t sequence, uint16_t member, wire::Flags flags,
                           LaneIo& io) {
  flush(io);
  const Slot& closed = ring_.at(sequence);
  const uint16_t child = tree_.child_above(member);
  const uint32_t bytes = closed.payload_bytes();
  const bool is_cached =
      bytes != 0 && children_[child].caches_results && !closed.are_absent(tree_.members_of(child));
  wire::Header header = result_header(type, sequence);
  header.tree = paths[child].tree;
  header.child = child;
  header.flags |= flags | (is_cached ? wire::kUseCachedResult : 0);
  header.members.first = member;
  io.send_result(paths[child].path, header, closed.buffer(), is_cached ? 0 : bytes);
}

// A lane has no timer, so only a later packet of the child ends a reorder window.
void Downlink::find_gaps(const wire::Header& header, LaneIo& io) {
  ChildState& child = children_[header.child];
  const Time now = io.now();
  if (wire::precedes(header.sequence, child.expected)) {
    note_late(header, now);
  } else {
    child.expected = header.sequence + 1;
  }
  child.reordering.settle(child.expected, now);
  const uint32_t end = child.reordering.settled();
  // The chunk just before `end` is one that came.
  if (wire::precedes(child.checked_end, end)) {
    send_nack(header.child, std::exchange(child.checked_end, end), end - 1, io);
  }
}

void Downlink::note_late(const wire::Header& header, Time now) {
  ChildState& child = children_[header.child];
  // Version 1 does not flag a retransmission, and an aggregator relays in any order.
  if (tree_.spec.params.version == 1 || header.type != wire::Type::kContribution ||
      header.members != tree_.members_of(header.child)) {
    return;
  }
  if (header.has(wire::kRepaired | wire::kRetransmitted)) return child.reordering.on_repaired();
  child.reordering.on_reordered(wire::precedes(header.sequence, child.checked_end), now);
}

// Lists the chunks from `first` to before `end` that the child still owes, if there are any.
void Downlink::send_nack(uint16_t child, uint32_t first, uint32_t end, LaneIo& io) {
  const auto is_missing = [&, members = tree_.members_of(child)](uint32_t sequence) {
    const Slot& slot = ring_.at(sequence);
    return !is_drop(ring_.check_range(sequence)) && (slot.is_free() || slot.waits_for(members));
  };
  if (wire::precedes(first, ring_.oldest())) first = ring_.oldest();
  while (wire::precedes(first, end) && !is_missing(first)) ++first;
  if (!wire::precedes(first, end)) return;

  wire::Nack nack;
  const uint32_t reach = std::min(end - first, wire::ChunkSet::kReach);
  for (uint32_t distance = 0; distance < reach; ++distance) {
    if (!is_missing(first + distance)) continue;
    nack.missing.insert(distance);
    ring_.counters.chunks_requested.add();
  }
  send(ring_.header(wire::Type::kNack, first), child, wire::bytes_of(nack), io);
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

void Downlink::send(wire::Header header, uint16_t child, wire::Bytes body, LaneIo& io) {
  flush(io);
  header.tree = paths[child].tree;
  header.child = child;
  header.completions = ring_.completions();
  io.send(paths[child].path, header, body);
}

}  // namespace weir::aggregate
