// One core's recent answers from the MAC table. A hit costs a fraction of a lookup in a table that
// another thread may be changing.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "dataplane/forward/mac_table.hpp"

namespace weir::forward {

class MacCache {
 public:
  explicit MacCache(const MacTable& table) : table_(table) {}

  // Works like MacTable::find().
  void find(std::span<const uint64_t> keys, uint64_t* fdb_entries);

 private:
  static constexpr int kSetsLog2 = 13;

  // No key is 0, since no VLAN is.
  struct Entry {
    uint64_t key = 0;
    uint64_t fdb = 0;
  };
  struct alignas(32) Set {
    Entry newer;
    Entry older;
  };

  Set& set_of(uint64_t key) { return sets_[key * 0x9e3779b97f4a7c15 >> (64 - kSetsLog2)]; }

  const MacTable& table_;
  uint32_t version_ = 0;
  std::vector<Set> sets_ = std::vector<Set>(size_t{1} << kSetsLog2);
};

}  // namespace weir::forward
