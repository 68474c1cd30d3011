// A switch's queue pairs, as its cores find them: by a packet's number, or by a tree's child.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "dataplane/aggregate/tree_table.hpp"
#include "dataplane/roce/queue_pair.hpp"

namespace weir::roce {

// A queue pair between one child and one lane.
struct Connection {
  explicit Connection(const Params& params) : queue_pair(params) {}

  // Fixed before it is published.
  uint32_t number = 0;
  wire::Path udp_path;  // The child's path for UDP.
  wire::Ipv4 peer;
  uint8_t traffic_class = 0;
  bool holds_packets = false;  // It may keep receive buffers until their message ends.

  // Only the lane's core uses the rest.
  QueuePair queue_pair;
  wire::Path path;            // The path of the peer's first packet.
  bool has_path = false;      // Nothing is sent before that packet.
  bool is_marked = false;     // The incoming message has an ECN mark.
  bool is_congested = false;  // A CNP has come since the last result.
  bool awaits_flush = false;  // It is listed for the next flush.
  bool is_timed = false;      // It is listed for its deadline.
};

// One tree's connections, indexed by child and then by lane.
struct TreeConnections {
  uint16_t lanes = 0;
  std::vector<std::atomic<Connection*>> connections;
};

// The control plane writes and every core reads. What was withdrawn stays valid until the cores
// have passed an RCU grace period.
class Table {
 public:
  static constexpr uint32_t kCapacity = 1 << 14;

  // A queue pair number holds a table index, a lane, and a generation that differs from the last
  // few at that index. It is never one of InfiniBand's reserved numbers.
  static constexpr uint32_t number_for(uint32_t serial, uint16_t lane) {
    return (serial / kCapacity % 14 + 1) << 20 | uint32_t{lane} << 14 | serial % kCapacity;
  }
  static constexpr uint16_t lane_of(uint32_t number) { return number >> 14 & 63; }
  static_assert(wire::kMaxLanes <= 64);

  Connection* find(uint32_t number) const {
    Connection* const found = by_index[number % kCapacity].load(std::memory_order_acquire);
    return found != nullptr && found->number == number ? found : nullptr;
  }

  // Finds the connection for a datagram that `lane` sends along the path. The datagram's tree and
  // child may be a parent's numbers, so the path must match too.
  Connection* find(uint16_t tree_id, uint16_t child, uint16_t lane, const wire::Path& path) const {
    const TreeConnections* const tree =
        by_tree[tree_id % by_tree.size()].load(std::memory_order_acquire);
    if (tree == nullptr) [[likely]] {
      return nullptr;
    }
    const size_t index = size_t{child} * tree->lanes + lane;
    if (lane >= tree->lanes || index >= tree->connections.size()) return nullptr;
    Connection* const found = tree->connections[index].load(std::memory_order_acquire);
    return found != nullptr && found->udp_path.remote == path.remote ? found : nullptr;
  }

  std::array<std::atomic<Connection*>, kCapacity> by_index{};
  std::array<std::atomic<TreeConnections*>, aggregate::TreeTable::kCapacity> by_tree{};
};

}  // namespace weir::roce
