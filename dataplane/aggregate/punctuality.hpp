// How long after the first child each child arrives, in a sample of a lane's slots.
#pragma once

#include <cstdint>
#include <vector>

#include "dataplane/aggregate/counter.hpp"
#include "dataplane/base/time.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::aggregate {

enum class Sample : uint8_t {
  kNone,
  kStart,   // A call's first chunk, which shows when a rank made the call.
  kStream,  // One that a result of the same call set off, which shows the rank's path.
};

// The lane's core writes, and any thread reads.
class Punctuality {
 public:
  // Below this, a host's scheduler explains a delay.
  static constexpr Duration kLong = std::chrono::milliseconds(2);

  struct Child {
    Counter start_ns;
    Counter long_starts;    // Those that were late by kLong or more,
    Counter long_start_ns;  // and by how much.
    Counter stream_ns;
    Counter pause_ns;  // Between its calls, as it has told.
  };

  explicit Punctuality(size_t children) : children_(children) {}

  // For the packet that opens a slot.
  Sample choose(const wire::Header& header) {
    if (header.call.is_ballot != 0) return Sample::kNone;
    if (starts_.get() == 0 || wire::precedes(call_, header.call.number)) {
      call_ = header.call.number;
      call_start_ = header.sequence;
      starts_.add();
      return Sample::kStart;
    }
    // The result of a roll call sets off a whole window at once.
    if (header.sequence % kSlotsPerSample != 0 || header.call.number != call_ ||
        !wire::precedes(call_start_ + 1, header.progress)) {
      return Sample::kNone;
    }
    streams_.add();
    return Sample::kStream;
  }

  void note(Sample sample, uint16_t child, Duration late) {
    Child& own = children_[child];
    (sample == Sample::kStart ? own.start_ns : own.stream_ns).add(late.count());
    if (sample != Sample::kStart || late < kLong) return;
    own.long_starts.add();
    own.long_start_ns.add(late.count());
  }
  void note_pause(uint16_t child, uint32_t us) {
    children_[child].pause_ns.add(uint64_t{us} * 1000);
  }

  uint64_t starts() const { return starts_.get(); }
  uint64_t streams() const { return streams_.get(); }
  const std::vector<Child>& children() const { return children_; }

 private:
  static constexpr uint32_t kSlotsPerSample = 16;

  uint32_t call_ = 0;
  uint32_t call_start_ = 0;
  Counter starts_;
  Counter streams_;
  std::vector<Child> children_;
};

}  // namespace weir::aggregate
