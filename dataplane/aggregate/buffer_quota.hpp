// How many buffers a lane may hold.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "dataplane/aggregate/shared_pool.hpp"
#include "dataplane/aggregate/size_class.hpp"
#include "dataplane/aggregate/tree_spec.hpp"

namespace weir::aggregate {

// A lane on shared memory borrows several buffers at once, so that cores seldom write to the pool.
class BufferQuota {
 public:
  BufferQuota(const TreeSpec& tree, SharedPool* pool)
      : pool_(tree.memory == Memory::kShared ? pool : nullptr),
        buffer_bytes_(
            pool_ == nullptr
                ? 0
                : SizeClass(tree.params.chunk_bytes, pool_->max_chunk_bytes).buffer_bytes),
        left_(static_cast<int64_t>(tree.max_buffers() / tree.params.lanes)) {}

  bool take() {
    if (pool_ != nullptr && free_bytes() < 0) repay(left_);
    if (left_ == 0 && !borrow()) return false;
    --left_;
    ++held_;
    return true;
  }

  void give_back() {
    ++left_;
    --held_;
    if (pool_ == nullptr) return;
    if (held_ == 0 || free_bytes() < kLoan * buffer_bytes_) {
      repay(left_);
    } else if (left_ > 2 * kLoan) {
      repay(kLoan);
    }
  }

 private:
  static constexpr int64_t kLoan = 32;

  int64_t free_bytes() const { return pool_->free_bytes.load(std::memory_order_relaxed); }

  // Loans shrink with the pool, so that one lane's spare buffers do not starve another.
  bool borrow() {
    if (pool_ == nullptr) return false;
    for (int64_t free = free_bytes(); free >= buffer_bytes_;) {
      const int64_t loan = std::clamp<int64_t>(free / buffer_bytes_ / kLoan, 1, kLoan);
      if (pool_->free_bytes.compare_exchange_weak(free, free - loan * buffer_bytes_,
                                                  std::memory_order_relaxed)) {
        left_ = loan;
        return true;
      }
    }
    return false;
  }

  void repay(int64_t buffers) {
    if (buffers == 0) return;
    pool_->free_bytes.fetch_add(buffers * buffer_bytes_, std::memory_order_relaxed);
    left_ -= buffers;
  }

  SharedPool* pool_;
  int64_t buffer_bytes_;
  int64_t left_;
  int64_t held_ = 0;
};

}  // namespace weir::aggregate
