#include "dataplane/forward/mac_cache.hpp"

#include <algorithm>
#include <array>

namespace weir::forward {

void MacCache::find(std::span<const uint64_t> keys, uint64_t* fdb_entries) {
  if (const uint32_t version = table_.version(); version != version_) {
    version_ = version;
    std::ranges::fill(sets_, Set{});
  }

  // This loop does not branch on what it loads, so that the loads of a whole burst overlap.
  bool has_all = true;
  for (size_t index = 0; index < keys.size(); ++index) {
    const uint64_t key = keys[index];
    const auto if_matching = [key](const Entry& entry) {
      return entry.fdb & -static_cast<uint64_t>(entry.key == key);
    };
    const Set& set = set_of(key);
    const uint64_t fdb = if_matching(set.newer) | if_matching(set.older);
    fdb_entries[index] = fdb;
    has_all &= fdb != LookupTable::kMissing;
  }
  if (has_all) return;

  std::array<uint64_t, LookupTable::kMaxBatch> missed;
  std::array<uint64_t, LookupTable::kMaxBatch> found;
  std::array<size_t, LookupTable::kMaxBatch> places;
  size_t count = 0;
  for (size_t index = 0; index < keys.size(); ++index) {
    if (fdb_entries[index] != LookupTable::kMissing) continue;
    places[count] = index;
    missed[count++] = keys[index];
  }
  table_.find(std::span(missed).first(count), found.data());
  for (size_t index = 0; index < count; ++index) {
    fdb_entries[places[index]] = found[index];
    Set& set = set_of(missed[index]);
    if (found[index] != LookupTable::kMissing && set.newer.key != missed[index]) {
      set = {{missed[index], found[index]}, set.newer};
    }
  }
}

}  // namespace weir::forward
