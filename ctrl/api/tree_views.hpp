// What a switch and a controller tell each other about planned trees.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ctrl/jobs/installation.hpp"

namespace weir {

// The first release's bodies and notes name no wire version and no features. They mean these.
inline constexpr wire::TreeParams kImpliedParams{.version = 1,
                                                 .features = wire::kQuorums | wire::kAcks};

// Packets with this source, destination and tag go to `via`.
struct Pin {
  wire::Ipv4 source;
  wire::Ipv4 destination;
  uint64_t tag = 0;  // The tree's key, or a child's nonce.
  wire::Ipv4 via;
  bool operator==(const Pin&) const = default;
};

using TreeView = jobs::InstalledTree;

struct AggregatorView {
  struct Port {
    std::string name;
    std::optional<wire::Ipv4> address;  // 0.0.0.0 stands for every address.
    uint16_t udp_port = 0;
    bool is_up = false;
  };

  bool is_forwarding = false;
  bool is_draining = false;
  bool routes = false;
  uint8_t oldest_wire_version = wire::kOldestVersion;
  uint8_t newest_wire_version = wire::kVersion;
  uint16_t udp_port = 0;
  uint16_t lanes = 0;
  uint32_t max_chunk_bytes = 0;
  uint32_t max_window = 0;
  uint32_t free_trees = 0;
  uint64_t free_bytes = 0;
  uint64_t job_memory_bytes = 0;
  std::vector<Port> ports;
  std::vector<TreeView> trees;   // Without their notes.
  std::vector<uint64_t> pinned;  // The keys of the trees that have pins here.
};

}  // namespace weir
