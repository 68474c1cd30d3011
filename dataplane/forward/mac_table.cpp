#include "dataplane/forward/mac_table.hpp"

#include <numeric>

namespace weir::forward {
namespace {

constexpr Duration kTick = std::chrono::milliseconds(100);
constexpr int kSweepsPerAgeing = 16;

}  // namespace

MacTable::MacTable(uint32_t capacity, Duration ageing, Rcu& rcu)
    : table_("MACs", capacity, rcu), seen_(capacity), ageing_(ageing), free_indices_(capacity) {
  std::iota(free_indices_.rbegin(), free_indices_.rend(), 0);
}

bool MacTable::add(uint16_t vlan, const wire::Mac& mac, uint16_t port, bool is_static) {
  const uint64_t mac_key = key(vlan, mac);
  const auto known = entries_.find(mac_key);
  const bool is_new = known == entries_.end();
  if (!is_new && known->second.is_static && !is_static) return true;
  if (is_new && free_indices_.empty()) return false;

  const FdbEntry fdb{port, true, is_static, is_new ? free_indices_.back() : known->second.index};
  mark_seen(fdb);
  if (!table_.insert(mac_key, std::bit_cast<uint64_t>(fdb))) return false;
  if (!is_new && known->second != fdb) ++version_;
  entries_[mac_key] = fdb;
  if (is_new) free_indices_.pop_back();
  is_full_.store(free_indices_.empty(), std::memory_order_relaxed);
  return true;
}

void MacTable::erase_keys(std::span<const uint64_t> keys) {
  if (keys.empty()) return;
  table_.erase(keys);
  ++version_;
  for (const uint64_t mac_key : keys) {
    free_indices_.push_back(entries_.extract(mac_key).mapped().index);
  }
  is_full_.store(free_indices_.empty(), std::memory_order_relaxed);
}

template <typename Predicate>
void MacTable::erase_learned_if(Predicate predicate) {
  std::vector<uint64_t> keys;
  for (const auto& [mac_key, fdb] : entries_) {
    if (!fdb.is_static && predicate(fdb)) keys.push_back(mac_key);
  }
  erase_keys(keys);
}

bool MacTable::erase(uint16_t vlan, const wire::Mac& mac) {
  const uint64_t mac_key = key(vlan, mac);
  if (!entries_.contains(mac_key)) return false;
  erase_keys({&mac_key, 1});
  return true;
}

void MacTable::flush() {
  erase_learned_if([](FdbEntry) { return true; });
}

void MacTable::flush_port(uint16_t port) {
  erase_learned_if([port](FdbEntry fdb) { return fdb.port == port; });
}

void MacTable::advance(Time now) {
  tick_.store(static_cast<uint32_t>(now.time_since_epoch() / kTick), std::memory_order_relaxed);
  if (now < next_sweep_) return;
  next_sweep_ = now + ageing_ / kSweepsPerAgeing;
  erase_learned_if([this](FdbEntry fdb) { return age(fdb) > ageing_; });
}

Duration MacTable::age(FdbEntry fdb) const {
  return kTick *
         (tick_.load(std::memory_order_relaxed) - seen_[fdb.index].load(std::memory_order_relaxed));
}

std::vector<MacTable::Row> MacTable::rows() const {
  std::vector<Row> rows;
  for (const auto& [mac_key, fdb] : entries_)
    rows.push_back({vlan_of(mac_key), mac_of(mac_key), fdb.port, fdb.is_static, age(fdb)});
  return rows;
}

}  // namespace weir::forward
