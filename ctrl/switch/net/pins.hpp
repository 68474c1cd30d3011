// The pinned flows of each tree that crosses the switch.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "ctrl/api/tree_views.hpp"
#include "dataplane/forward/pin_table.hpp"
#include "dataplane/runtime/dataplane.hpp"

namespace weir::control {

// A tree's own traffic keeps its pins alive, so they outlast a controller that is down.
class Pins {
 public:
  static constexpr size_t kCapacity = 65536;
  // Pins expire after this long without a packet.
  static constexpr Duration kLifetime = std::chrono::seconds(30);

  explicit Pins(pipeline::Dataplane& dataplane) : dataplane_(dataplane) {}

  // Replaces the tree's pins. Throws std::invalid_argument, or std::runtime_error if it is full.
  void set(uint64_t key, const std::vector<Pin>& pins, Time now);
  void expire(Time now);
  std::vector<uint64_t> keys() const;

 private:
  struct Group {
    std::vector<forward::PinTable::Entry> entries;
    std::atomic<bool> is_used{false};
    Time used_at;
  };

  // Gives the cores a new table, and then erases the empty groups.
  void publish();

  pipeline::Dataplane& dataplane_;
  std::map<uint64_t, Group> groups_;
  std::unique_ptr<const forward::PinTable> table_;
};

}  // namespace weir::control
