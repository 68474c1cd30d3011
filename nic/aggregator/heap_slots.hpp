// Slot memory from the heap.
#pragma once

#include <new>
#include <utility>

#include "dataplane/aggregate/io.hpp"

namespace weir::host {

// The lanes keep within their own quotas, so this has none. A buffer's handle is its size.
class HeapSlots {
 public:
  HeapSlots() = default;
  HeapSlots(const HeapSlots&) = delete;
  HeapSlots& operator=(const HeapSlots&) = delete;
  ~HeapSlots() { trim(); }

  aggregate::Buffer acquire(size_t bytes) {
    if (bytes != bytes_) trim();
    bytes_ = bytes;
    void* const data = spare_ != nullptr ? std::exchange(spare_, spare_->next) :
                                         operator new(bytes, kAlignment, std::nothrow);
    return {static_cast<std::byte*>(data), handle_for(bytes)};
  }

  void release(aggregate::Buffer buffer) {
    if (buffer.handle == handle_for(bytes_)) {
      spare_ = new (buffer.data) Spare{spare_};
    } else {
      operator delete(buffer.data, kAlignment);
    }
  }

  // Gives the spare buffers back.
  void trim() {
    while (spare_ != nullptr) operator delete(std::exchange(spare_, spare_->next), kAlignment);
  }

 private:
  static constexpr std::align_val_t kAlignment{64};
  struct Spare {
    Spare* next;
  };

  // NOLINTNEXTLINE(performance-no-int-to-ptr): it is only compared.
  static void* handle_for(size_t bytes) { return reinterpret_cast<void*>(bytes); }

  size_t bytes_ = 0;  // Of the spare ones.
  Spare* spare_ = nullptr;
};

}  // namespace weir::host
