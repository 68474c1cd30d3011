// How long after the first child each child arrives, in a sample of a lane's slots.
#pragma once

#include <cstdint>
#include <vector>

#include "dataplane/aggregate/counter.hpp"
#include "dataplane/aggregate/slot.hpp"
#include "dataplane/base/time.hpp"

namespace weir::aggregate {

// A call's first chunk is a start sample, which shows when each rank made the call. A chunk that a
// result of the same call triggered is a stream sample, which shows the delay of the rank's path.
// The lane's core writes the counters, and any thread reads them.
class StragglerSampler {
 public:
  // A host's scheduler can explain a shorter delay.
  static constexpr Duration kLong = std::chrono::milliseconds(2);

  struct Child {
    Counter start_ns;
    Counter long_starts;    // Starts that were late by kLong or more.
    Counter long_start_ns;  // The total delay of those.
    Counter stream_ns;
    Counter idle_ns;  // Between its calls, by its own account.
  };

  // With no children, it takes no samples.
  explicit StragglerSampler(size_t children) : children_(children) {}

  void on_open(Slot& slot, const wire::Header& header, const LaneIo& io) {
    if (children_.empty()) return;
    slot.sample.kind = choose(header);
    if (slot.sample.kind != Kind::kNone) slot.sample.opened_at = io.now();
  }

  // All of the child's members have arrived in a sampled slot.
  void on_arrival(Slot& slot, const wire::Header& header, const LaneIo& io) {
    // Skip a closed round: a rank's progress thread answers that, however late its caller is.
    if (!slot.is_closed()) add(slot.sample.kind, header.child, io.now() - slot.sample.opened_at);
    if (slot.sample.kind != Kind::kStart) return;
    slot.uplink.idle_us = header.idle_us;
    children_[header.child].idle_ns.add(uint64_t{header.idle_us} * 1000);
  }

  // A rank reports by how much it missed earlier calls that had a quorum.
  void on_missed_calls(uint16_t child, Duration late) {
    add(Kind::kStart, child, late);
    children_[child].idle_ns.add(late.count());
  }

  uint64_t starts() const { return starts_.get(); }
  uint64_t streams() const { return streams_.get(); }
  const std::vector<Child>& children() const { return children_; }

 private:
  using Kind = Slot::Sample::Kind;
  static constexpr uint32_t kSlotsPerSample = 16;

  Kind choose(const wire::Header& header) {
    if (header.call.kind == wire::CallKind::kSync) return Kind::kNone;
    if (starts_.get() == 0 || wire::precedes(call_, header.call.number)) {
      call_ = header.call.number;
      call_start_ = header.sequence;
      starts_.add();
      return Kind::kStart;
    }
    // Skip the chunks that a round's outcome triggers, since a whole window leaves at once.
    if (header.sequence % kSlotsPerSample != 0 || header.call.number != call_ ||
        !wire::precedes(call_start_ + 1, header.received)) {
      return Kind::kNone;
    }
    streams_.add();
    return Kind::kStream;
  }

  void add(Kind kind, uint16_t child, Duration late) {
    Child& own = children_[child];
    (kind == Kind::kStart ? own.start_ns : own.stream_ns).add(late.count());
    if (kind != Kind::kStart || late < kLong) return;
    own.long_starts.add();
    own.long_start_ns.add(late.count());
  }

  uint32_t call_ = 0;
  uint32_t call_start_ = 0;
  Counter starts_;
  Counter streams_;
  std::vector<Child> children_;
};

}  // namespace weir::aggregate
