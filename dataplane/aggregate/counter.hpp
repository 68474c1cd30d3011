// A number that one thread writes and any thread reads, at the cost of a plain variable.
#pragma once

#include <atomic>
#include <cstdint>

namespace weir::aggregate {

class Counter {
 public:
  uint64_t get() const { return value_.load(std::memory_order_relaxed); }
  void set(uint64_t value) { value_.store(value, std::memory_order_relaxed); }
  void add(uint64_t amount = 1) { set(get() + amount); }

 private:
  std::atomic<uint64_t> value_{0};
};

}  // namespace weir::aggregate
