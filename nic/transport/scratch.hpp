// Large buffers that a process's transports use only for a moment, and so can share.
#pragma once

#include <atomic>
#include <memory>

namespace weir::host {

// There are as many as have ever been in use at once. None is freed, and there is no lock, so
// neither a fork nor the process's exit matters. Each user keeps to one while that is free.
template <typename Buffers>
class Scratch {
  struct Entry {
    alignas(128) std::atomic<bool> is_taken{true};
    Entry* next = nullptr;
    Buffers buffers;
  };

  struct GiveBack {
    Entry* entry;
    void operator()(Buffers* /*buffers*/) const {
      entry->is_taken.store(false, std::memory_order_release);
    }
  };

 public:
  std::unique_ptr<Buffers, GiveBack> borrow() {
    if (last_ == nullptr || !take(*last_)) last_ = find_or_make();
    return {&last_->buffers, {last_}};
  }

 private:
  static bool take(Entry& entry) {
    return !entry.is_taken.exchange(true, std::memory_order_acquire);
  }

  static Entry* find_or_make() {
    for (Entry* entry = first_; entry != nullptr; entry = entry->next) {
      if (take(*entry)) return entry;
    }
    auto* const made = new Entry;
    made->next = first_;
    while (!first_.compare_exchange_weak(made->next, made)) {
    }
    return made;
  }

  static inline std::atomic<Entry*> first_{nullptr};
  Entry* last_ = nullptr;
};

}  // namespace weir::host
