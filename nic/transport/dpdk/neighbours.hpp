// The MAC addresses of a device's next hops. ARP comes to its first queue, and all queues need
// them.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/net/address.hpp"

namespace weir::host {

// Any thread may call.
class Neighbours {
 public:
  struct Answer {
    std::optional<wire::Mac> mac;
    bool must_ask = false;  // The caller is to send an ARP request.
  };

  Answer find(wire::Ipv4 hop, Time now) {
    const std::lock_guard lock(mutex_);
    Entry& entry = entries_[hop];
    const bool is_sure = entry.mac && entry.asked_at != Time();
    if (is_sure || now - entry.asked_at < kArpInterval) return {entry.mac};
    entry.asked_at = now;
    return {entry.mac, true};
  }

  // Keeps only next hops that we have sent to.
  void learn(wire::Ipv4 hop, const wire::Mac& mac) {
    const std::lock_guard lock(mutex_);
    const auto known = entries_.find(hop);
    if (known == entries_.end()) return;
    known->second.mac = mac;
    ++version_;
  }

  // Asks once more for each, and meanwhile goes on using it.
  void refresh() {
    const std::lock_guard lock(mutex_);
    for (auto& [hop, entry] : entries_) entry.asked_at = {};
    ++version_;
  }

  // A queue may keep what it has found for as long as this stays the same.
  uint64_t version() const { return version_; }

 private:
  static constexpr Duration kArpInterval = std::chrono::milliseconds(50);

  struct Entry {
    std::optional<wire::Mac> mac;
    Time asked_at;
  };

  std::mutex mutex_;
  std::map<wire::Ipv4, Entry> entries_;
  std::atomic<uint64_t> version_{0};
};

}  // namespace weir::host
