// Next hops that a controller has chosen for single flows, in place of ECMP's. No DPDK.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "dataplane/forward/route_table.hpp"
#include "dataplane/wire/net/frame.hpp"

namespace weir::forward {

// A table is immutable. To change pins, the control plane publishes a new one.
class PinTable {
 public:
  struct Flow {
    wire::Ipv4 source;
    wire::Ipv4 destination;
    uint64_t tag = 0;  // A tree's key in data, and a member's nonce in control messages. Never 0.
    bool operator==(const Flow&) const = default;
  };

  struct Entry {
    Flow flow;
    NextHop hop;
    std::atomic<bool>* is_used = nullptr;  // Set by every packet that finds the entry.
  };

  explicit PinTable(std::span<const Entry> entries);

  std::optional<NextHop> find(const wire::Ipv4Packet& packet) const;

 private:
  // Returns the index of the flow's entry, or of a free one.
  size_t place_of(const Flow& flow) const;

  std::vector<Entry> places_;  // A power of two, at most half full.
};

}  // namespace weir::forward
