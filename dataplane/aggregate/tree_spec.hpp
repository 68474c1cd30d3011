// What an aggregator knows of one tree of one job. It does not change while the tree is published.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "dataplane/wire/net/address.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::aggregate {

using wire::Members;

struct Child {
  wire::Path path;
  Members members;
  // Set for an aggregator: its own number for the tree. An aggregator has a UDP port for each lane,
  // and a rank has one for all lanes.
  std::optional<uint16_t> tree;
};

struct Parent {
  wire::Path path;  // To its lane 0.
  uint16_t tree = 0;
  uint16_t child = 0;
};

// Where slots get their buffers. A root's are always kReserved.
enum class Memory : uint8_t {
  kReserved,  // Room for a window of sums and a window of results.
  kPart,      // Room for `part_chunks` sums. Results pass through, and the root keeps them.
  kShared,    // What no job has reserved, as long as it lasts. Results pass through.
};

struct TreeSpec {
  uint16_t id = 0;  // Its place in the tree table.
  wire::TreeParams params;
  Memory memory = Memory::kReserved;
  // Only with kReserved. The tree reserves a window of one chunk, and borrows up to its own.
  bool is_elastic = false;
  uint32_t part_chunks = 0;     // For each lane.
  std::vector<uint16_t> ranks;  // All the job's, by member.
  std::vector<Child> children;  // In the order of their members, with no gaps.
  std::optional<Parent> parent;
  uint64_t secret = 0;  // For challenges. Unlike the key, it never leaves the aggregator.

  uint16_t world() const { return static_cast<uint16_t>(ranks.size()); }
  uint16_t child_count() const { return static_cast<uint16_t>(children.size()); }
  // The number for the tree in that child's packets.
  uint16_t tree_of(uint16_t child) const { return children[child].tree.value_or(id); }
  Members members() const {
    const uint16_t first = children.front().members.first;
    return {first, static_cast<uint16_t>(children.back().members.end() - first)};
  }

  // Adds a child that is the next rank, as in a tree of depth 1.
  void add_rank(const wire::Path& path) {
    children.push_back({path, {world(), 1}});
    ranks.push_back(world());
  }

  // For each chunk of a window, a sum and a result. In a reproducible job, also the contributions
  // that came before their turn.
  uint64_t buffers_per_chunk() const { return params.reproducible ? children.size() + 1 : 2; }
  // The most buffers that the lanes hold at once, whatever the children send.
  uint64_t max_buffers() const {
    if (memory != Memory::kReserved)
      return memory == Memory::kPart ? uint64_t{params.lanes} * part_chunks : 0;
    return uint64_t{params.lanes} * params.window * buffers_per_chunk();
  }
  uint64_t reserved_buffers() const { return max_buffers() / (is_elastic ? params.window : 1); }
};

}  // namespace weir::aggregate
