// The sync that goes ahead of a segment, and decides the next one. It keeps the highest of each
// field.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "nic/protocol/call/transfer.hpp"

namespace weir::host {

// It travels on several trees at once, so that no slow one holds it up. Each rank proposes the same
// on all of them, so they have the same outcome, and the first to come back counts.
class SegmentSync {
 public:
  struct State {
    bool is_wanted = false;  // The rank balances by telemetry.
    bool is_alone = false;   // It has no other call in flight.
    uint32_t length = 0;     // Of the next segment, in chunks.
    std::vector<int32_t> costs;
    std::vector<uint32_t> backlogs;
  };

  SegmentSync(const State& proposal, uint32_t call_number);
  SegmentSync(const SegmentSync&) = delete;
  SegmentSync& operator=(const SegmentSync&) = delete;

  // For one more tree. All its pending chunks are to be enqueued there.
  Transfer& add_copy();

  bool has_outcome() const;
  State outcome() const;
  // No channel uses it any more.
  bool is_over() const;

 private:
  struct Copy {
    std::vector<int32_t> fields;
    Transfer transfer;

    bool is_done() const { return transfer.pending == 0; }
  };

  std::vector<int32_t> proposal_;
  uint32_t call_number_;
  std::deque<Copy> copies_;
};

}  // namespace weir::host
