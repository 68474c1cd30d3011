// The forwarding database (FDB), which maps a VLAN and MAC to a port. Cores look entries up, and
// the control plane adds them.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "dataplane/base/time.hpp"
#include "dataplane/forward/lookup_table.hpp"
#include "dataplane/wire/net/frame.hpp"

namespace weir::forward {

class MacTable {
 public:
  // A lookup's result. It packs into the table's 64-bit value.
  struct FdbEntry {
    uint16_t port = 0;
    bool is_known = false;
    bool is_static = false;
    uint32_t index = 0;  // An index into the last-seen times.

    bool operator==(const FdbEntry&) const = default;
  };

  struct Row {
    uint16_t vlan = 0;
    wire::Mac mac;
    uint16_t port = 0;
    bool is_static = false;
    Duration age{};  // The time since its last frame.
  };

  MacTable(uint32_t capacity, Duration ageing, Rcu& rcu);

  static uint64_t key(uint16_t vlan, uint64_t mac) { return mac | uint64_t{vlan} << 48; }
  static uint64_t key(uint16_t vlan, const wire::Mac& mac) {
    return key(vlan, wire::to_integer(mac));
  }
  static uint16_t vlan_of(uint64_t key) { return static_cast<uint16_t>(key >> 48); }
  static wire::Mac mac_of(uint64_t key) { return wire::load<wire::Mac>(&key); }

  // Cores call these.
  FdbEntry find(uint64_t key) const { return std::bit_cast<FdbEntry>(table_.find(key)); }
  void find(std::span<const uint64_t> keys, uint64_t* fdb_entries) const {
    table_.find(keys, fdb_entries);
  }
  // Writes once a tick at most, so that cores do not fight over the cache line.
  void mark_seen(FdbEntry fdb) {
    const uint32_t tick = tick_.load(std::memory_order_relaxed);
    std::atomic<uint32_t>& seen = seen_[fdb.index];
    if (seen.load(std::memory_order_relaxed) != tick) seen.store(tick, std::memory_order_relaxed);
  }
  // The version changes whenever an earlier result of find() becomes stale.
  uint32_t version() const { return version_.load(std::memory_order_acquire); }
  bool is_full() const { return is_full_.load(std::memory_order_relaxed); }

  // The control plane calls the rest. Learning never moves a static entry. add() returns false if
  // the table is full.
  bool add(uint16_t vlan, const wire::Mac& mac, uint16_t port, bool is_static);
  bool erase(uint16_t vlan, const wire::Mac& mac);
  void flush();
  void flush_port(uint16_t port);
  // Removes aged entries. Call it about ten times a second.
  void advance(Time now);
  std::vector<Row> rows() const;

 private:
  Duration age(FdbEntry fdb) const;
  void erase_keys(std::span<const uint64_t> keys);
  template <typename Predicate>
  void erase_learned_if(Predicate predicate);

  LookupTable table_;
  std::vector<std::atomic<uint32_t>> seen_;
  std::atomic<uint32_t> tick_{0};
  std::atomic<uint32_t> version_{0};
  std::atomic<bool> is_full_{false};

  Duration ageing_;
  Time next_sweep_{};
  std::map<uint64_t, FdbEntry> entries_;
  std::vector<uint32_t> free_indices_;
};

}  // namespace weir::forward
