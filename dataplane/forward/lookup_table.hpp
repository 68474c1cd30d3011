// An exact-match table from 64 bits to 64 bits, which cores read with no lock while one thread
// changes it.
#pragma once

#include <cstdint>
#include <span>

struct rte_hash;

namespace weir::forward {

class Rcu;

class LookupTable {
 public:
  static constexpr uint64_t kMissing = 0;  // No stored value may be 0.
  static constexpr size_t kMaxBatch = 64;

  LookupTable(const char* name, uint32_t capacity, Rcu& rcu);
  ~LookupTable();
  LookupTable(const LookupTable&) = delete;
  LookupTable& operator=(const LookupTable&) = delete;

  uint64_t find(uint64_t key) const;
  // Overlaps the cache misses of up to kMaxBatch keys.
  void find(std::span<const uint64_t> keys, uint64_t* values) const;

  // Replaces an earlier value atomically. False if there is no room.
  bool insert(uint64_t key, uint64_t value);
  // Waits for one grace period.
  void erase(std::span<const uint64_t> keys);

 private:
  rte_hash* hash_;
  Rcu& rcu_;
};

}  // namespace weir::forward
