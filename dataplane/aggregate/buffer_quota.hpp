// How many buffers a lane may hold.
#pragma once

#include <atomic>
#include <cstdint>

#include "dataplane/aggregate/tree_spec.hpp"

namespace weir::aggregate {

// The buffers that no job has reserved, less those that unreserved trees hold. It may be negative
// for a moment after a reservation.
using SharedPool = std::atomic<int64_t>;

class BufferQuota {
 public:
  BufferQuota(const TreeSpec& tree, SharedPool* pool)
      : pool_(tree.memory == Memory::kShared ? pool : nullptr),
        left_(tree.max_buffers() / tree.params.lanes) {}

  bool take() {
    if (pool_ == nullptr) {
      if (left_ == 0) return false;
      --left_;
      return true;
    }
    if (pool_->fetch_sub(1, std::memory_order_relaxed) > 0) return true;
    give_back();
    return false;
  }

  void give_back() {
    if (pool_ == nullptr) {
      ++left_;
    } else {
      pool_->fetch_add(1, std::memory_order_relaxed);
    }
  }

 private:
  SharedPool* pool_;
  uint64_t left_;
};

}  // namespace weir::aggregate
