// The window of one lane of an elastic tree, and the memory that the lane borrows for it.
#pragma once

#include <cstdint>

#include "dataplane/aggregate/counter.hpp"
#include "dataplane/aggregate/shared_pool.hpp"
#include "dataplane/aggregate/tree_spec.hpp"

namespace weir::aggregate {

// The tree has reserved the buffers for a window of one chunk, so a lane can always go on. It
// borrows the rest. Its limit is an equal share among the lanes that borrow, or half of what the
// others leave if that is more. Counts of buffers include the reserved ones.
class ElasticWindow {
 public:
  ElasticWindow(const TreeSpec& tree, SharedPool& pool);

  // The lane's core calls these four.
  // Whether the lane may hold so many buffers. It borrows them if it can.
  bool covers(uint64_t buffers) { return buffers <= buffers_ || borrow(buffers); }
  uint64_t limit() const { return limits().most; }
  // Sets the window once a round trip. `demand` is the window that the ranks could use.
  void review(uint64_t buffers_in_use, uint64_t demand);
  // Borrows or repays until the lane has so many buffers, as far as the pools allow.
  void resize(uint64_t buffers);

  // Any thread may call these two.
  uint32_t size() const { return static_cast<uint32_t>(size_.get()); }
  uint64_t borrowed_bytes() const { return borrowed_bytes_.get(); }

 private:
  struct Limits {
    uint64_t share = UINT64_MAX;  // As far as it is free.
    uint64_t most = UINT64_MAX;
  };

  Limits limits() const;
  bool borrow(uint64_t buffers);
  int64_t take_from(SharedPool* pool, int64_t wanted) const;

  SharedPool& pool_;
  const uint64_t unit_;  // The buffers for each chunk of a window.
  const uint64_t longest_;
  const int64_t buffer_bytes_;
  uint64_t buffers_;
  Counter size_;
  Counter borrowed_bytes_;
};

}  // namespace weir::aggregate
