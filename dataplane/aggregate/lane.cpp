#include "dataplane/aggregate/lane.hpp"

namespace weir::aggregate {

using wire::precedes;
constexpr auto kRelaxed = std::memory_order_relaxed;

Lane::Lane(const TreeSpec& tree, uint16_t index, std::span<const std::atomic<bool>> gone)
    : tree_(tree),
      index_(index),
      gone_(gone),
      oldest_(tree.first_sequence),
      first_open_(tree.first_sequence),
      closings_(tree.first_sequence),
      closed_as_(size_t{2} * tree.window),
      expected_(tree.children.size(), tree.first_sequence),
      stuck_on_(tree.children.size()) {
  const size_t count = closed_as_.size();
  const size_t words = (tree.children.size() + 63) / 64;
  const size_t places = tree.reproducible ? tree.children.size() : 0;
  arrived_.resize(count * words);
  early_.resize(count * places);
  slots_.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    slots_.emplace_back(tree.child_count(), std::span(arrived_).subspan(i * words, words),
                        std::span(early_).subspan(i * places, places));
  }
}

Verdict Lane::check_range(uint32_t sequence) const {
  if (precedes(sequence, oldest_)) return Verdict::kStaleSequence;
  const uint32_t distance = sequence - oldest_;
  const bool fits = distance < 2 * tree_.window && distance < first_open_ - oldest_ + tree_.window;
  return fits ? Verdict::kTaken : Verdict::kBeyondWindow;
}

Verdict Lane::contribute(const wire::Header& header, wire::Bytes payload, bool marked, LaneIo& io) {
  const uint32_t sequence = header.sequence;
  if (const Verdict verdict = check_range(sequence); is_drop(verdict)) return verdict;
  if (header.contributors != 1 || header.members != 0) return Verdict::kMalformed;

  Slot& target = slot(sequence);
  const bool opens = target.is_free();
  if (opens) {
    if (!wire::is_valid(header.call, tree_.child_count(), tree_.chunk_bytes)) {
      return Verdict::kMalformed;
    }
    target.prepare(header);
  } else if (target.has(header.child)) {
    return Verdict::kDuplicate;
  } else if (header.call != target.call()) {
    return refuse(target, header, io);
  }
  if (payload.size() != target.chunk().bytes_from(header.child)) return Verdict::kMalformed;
  if (!target.take(header, payload, marked, io)) return Verdict::kNoSlotMemory;

  if (opens) counters_.opened.add();
  counters_.bytes_in.add(payload.size());
  request_skipped(header.child, sequence, io);
  if (target.is_closed()) close(sequence, header.child, io);
  return Verdict::kTaken;
}

// Ranks that disagree on a call split it differently among lanes, so later calls meet out of step.
// Chunk 0 of every call is on the first lane, where the real disagreement shows.
Verdict Lane::refuse(const Slot& slot, const wire::Header& header, LaneIo& io) const {
  wire::Call other = slot.call();
  other.chunk = header.call.chunk;
  if (other.number != header.call.number || other == header.call) return Verdict::kOutOfStep;
  if (!wire::is_valid(header.call, tree_.child_count(), tree_.chunk_bytes)) {
    return Verdict::kMalformed;
  }
  io.raise({.kind = Fault::Kind::kMismatch,
            .tree = tree_.id,
            .child = header.child,
            .other_child = slot.first_child(),
            .key = tree_.key,
            .call = header.call,
            .other_call = slot.call()});
  return Verdict::kMismatch;
}

// Children send in order, so a gap is a loss. Saying so at once saves the child a round trip.
void Lane::request_skipped(uint16_t child, uint32_t sequence, LaneIo& io) {
  const uint32_t expected = expected_[child];
  if (precedes(sequence, expected)) return;
  expected_[child] = sequence + 1;
  if (sequence == expected) [[likely]]
    return;

  // No chunk from `expected` on has closed without this child, so the gap is within the window.
  wire::Report report;
  for (uint32_t distance = 0; distance < sequence - expected; ++distance) {
    report.missing.insert(distance);
  }
  counters_.chunks_requested.add(sequence - expected);
  send_report(report, child, expected, io);
}

void Lane::close(uint32_t sequence, uint16_t last_child, LaneIo& io) {
  closed_as_[index_of(sequence)] = ++closings_;
  counters_.closed.add();
  if (sequence == stuck_sequence_) stuck_.store(false, kRelaxed);

  wire::Header header = result_header(sequence);
  for (uint16_t child = 0; child < tree_.child_count(); ++child) {
    send_result(header, child, child == last_child ? wire::kClosedIt : 0, io);
  }

  while (first_open_ - oldest_ < slots_.size() && slot(first_open_).is_closed()) ++first_open_;
  const uint32_t held_by_all = slot(sequence).least_progress();
  for (; oldest_ != first_open_ && precedes(oldest_, held_by_all); ++oldest_) {
    slot(oldest_).release(io);
    counters_.released.add();
  }
}

Verdict Lane::answer(const wire::Header& header, wire::Bytes body, LaneIo& io) {
  if (body.size() != sizeof(wire::Query)) return Verdict::kMalformed;
  const auto query = wire::load<wire::Query>(body.data());
  wire::Report report{.query_sent_at = query.sent_at};

  query.chunks.for_each([&](uint32_t distance) {
    const uint32_t sequence = header.sequence + distance;
    if (is_drop(check_range(sequence))) return;
    if (!slot(sequence).has(header.child)) {
      report.missing.insert(distance);
      counters_.chunks_requested.add();
    } else if (!slot(sequence).is_closed()) {
      if (report.waiting_count == 0) note_wait(sequence, report, io);
    } else if (precedes(header.progress, closed_as_[index_of(sequence)])) {
      ++report.closed_count;
    } else {
      wire::Header result = result_header(sequence);
      send_result(result, header.child, wire::kResent, io);
      counters_.results_resent.add();
    }
  });
  send_report(report, header.child, header.sequence, io);
  return Verdict::kTaken;
}

void Lane::note_wait(uint32_t sequence, wire::Report& report, LaneIo& io) {
  const Slot& open = slot(sequence);
  report.waiting_count = open.absent_count();
  for (uint16_t child = 0; child < tree_.child_count(); ++child) {
    const bool absent = !open.has(child);
    stuck_on_[child].store(absent, kRelaxed);
    if (!absent) continue;
    if (report.waiting_for == wire::kEveryRank) report.waiting_for = child;
    if (gone_[child].load(kRelaxed)) {
      io.raise({.kind = Fault::Kind::kChildIsGone,
                .tree = tree_.id,
                .child = child,
                .key = tree_.key,
                .call = open.call()});
    }
  }
  stuck_sequence_ = sequence;
  stuck_.store(true, std::memory_order_release);
}

bool Lane::is_stuck_on(uint16_t child) const {
  return stuck_.load(std::memory_order_acquire) && stuck_on_[child].load(kRelaxed);
}

wire::Header Lane::header_for(wire::Type type, uint32_t sequence) const {
  return {.preamble = {.type = type},
          .tree = tree_.id,
          .key = tree_.key,
          .lane = index_,
          .epoch = tree_.epoch,
          .sequence = sequence,
          .progress = closings_};
}

wire::Header Lane::result_header(uint32_t sequence) {
  wire::Header header = header_for(wire::Type::kResult, sequence);
  header.contributors = tree_.child_count();
  header.call = slot(sequence).call();
  return header;
}

void Lane::send_result(wire::Header& header, uint16_t child, uint8_t flags, LaneIo& io) {
  const Slot& closed = slot(header.sequence);
  header.child = child;
  header.preamble.flags = flags | wire::kCounted | (closed.is_congested() ? wire::kCongested : 0);
  io.send_result(tree_.children[child], header, closed.result(), closed.chunk().bytes_to(child));
}

void Lane::send_report(const wire::Report& report, uint16_t child, uint32_t base,
                       LaneIo& io) const {
  wire::Header header = header_for(wire::Type::kReport, base);
  header.child = child;
  io.send(tree_.children[child], header, wire::bytes_of(report));
}

void Lane::release(SlotMemory& memory) {
  for (Slot& each : slots_) each.release(memory);
}

}  // namespace weir::aggregate
