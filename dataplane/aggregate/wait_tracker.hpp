// Which children a lane is waiting for, as NACKs and management report it.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "dataplane/aggregate/slot.hpp"
#include "dataplane/aggregate/subtree.hpp"

namespace weir::aggregate {

class WaitTracker {
 public:
  explicit WaitTracker(const Subtree& tree) : tree_(tree), awaited_(tree.spec.children.size()) {}

  // A child has asked about this slot. Fills in whom it waits for, and raises a fault if one of
  // those children has gone.
  void report(const Slot& slot, uint32_t sequence, wire::Nack& nack, LaneIo& io);
  void end(uint32_t sequence) {
    if (sequence == sequence_) reset();
  }
  void reset() { is_waiting_.store(false, std::memory_order_relaxed); }

  // For any thread. Whether the last slot that was asked about still waits, and lacked this child.
  bool waits_for(uint16_t child) const {
    return is_waiting_.load(std::memory_order_acquire) &&
           awaited_[child].load(std::memory_order_relaxed);
  }

 private:
  const Subtree& tree_;
  uint32_t sequence_ = 0;
  std::atomic<bool> is_waiting_{false};
  std::vector<std::atomic<bool>> awaited_;  // By child.
};

}  // namespace weir::aggregate
