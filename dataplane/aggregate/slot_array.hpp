// The memory of a lane's slots themselves, as opposed to their buffers.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "dataplane/aggregate/counter.hpp"
#include "dataplane/aggregate/slot.hpp"
#include "dataplane/aggregate/subtree.hpp"

namespace weir::aggregate {

// A long ring takes some hundred KiB, too much for each of many idle jobs. So slots are constructed
// as they are first needed, and pages that none has touched cost nothing. A lane whose slots are
// all free parks the array, and the control thread may then exchange it for an untouched one.
class SlotArray {
 public:
  explicit SlotArray(const Subtree& tree);
  SlotArray(const SlotArray&) = delete;
  SlotArray& operator=(const SlotArray&) = delete;
  ~SlotArray();

  uint32_t size() const { return mask_ + 1; }
  // Makes the slots from `first` to `end` usable. Since park(), no number may have been left out.
  void prepare(uint32_t first, uint32_t end) {
    if (constructed_ != size()) construct(first, end);
  }
  Slot& operator[](uint32_t sequence) { return *reinterpret_cast<Slot*>(address_of(sequence)); }
  std::byte* address_of(uint32_t sequence) { return memory_ + (sequence & mask_) * stride_; }
  void park();

  // For the control thread. Gives the pages back once the array has been parked for a while.
  void trim(Time now);

 private:
  void construct(uint32_t first, uint32_t end);
  std::byte* map() const;
  size_t bytes() const { return size() * stride_; }

  const Subtree& tree_;
  const uint32_t mask_;
  const size_t words_;   // Each slot is followed by the words of its sets,
  const size_t places_;  // and by its places for early contributions.
  const size_t stride_;
  std::byte* memory_ = nullptr;  // Null while it is parked.
  uint32_t constructed_ = 0;
  uint32_t next_ = 0;  // To construct.

  std::atomic<std::byte*> parked_;
  Counter parkings_;
  // The control thread's.
  uint64_t parkings_seen_ = 0;
  Time trim_at_ = kNever;
};

}  // namespace weir::aggregate
