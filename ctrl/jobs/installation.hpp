// One aggregator's part in a tree that a controller has planned.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "dataplane/aggregate/tree_spec.hpp"

namespace weir::jobs {

// Each child is named by a random nonce, and attaches with its first heartbeat. An
// aggregator attaches to its own parent once all its children have.
struct Installation {
  struct Child {
    uint64_t nonce = 0;
    aggregate::Members members;
    bool is_aggregator = false;
  };

  struct Parent {
    wire::Endpoint endpoint;        // The parent's lane 0.
    std::optional<wire::Ipv4> via;  // The next hop, where the plan pins one.
    uint64_t nonce = 0;             // Names this aggregator at the parent.
    uint16_t tree = 0;              // From the parent's Installed.
    uint16_t child = 0;
  };

  std::string job;
  std::string note;  // The controller's recovery record. The switch only stores it.

  wire::TreeParams params;
  std::vector<uint16_t> ranks;  // By member.

  aggregate::Memory memory = aggregate::Memory::kReserved;
  bool is_elastic = false;
  uint32_t part_chunks = 0;
  std::vector<Child> children;  // In the order of their members, with no gaps.
  std::optional<Parent> parent;
  std::optional<uint16_t> number;  // The tree's number here, if the controller has chosen it.
};

struct Installed {
  uint32_t id = 0;    // As in JobView.
  uint16_t tree = 0;  // The number in its children's packets.
  uint32_t lease_ms = 0;
};

// An installed tree that has not ended.
struct InstalledTree {
  uint64_t key = 0;
  Installed installed;
  std::string job;
  bool is_root = false;
  uint64_t memory_bytes = 0;
  std::string note;
};

// Says what is wrong with the installation, or nothing.
std::string find_fault(const Installation& installation, uint32_t max_chunk_bytes, uint16_t lanes);

}  // namespace weir::jobs
