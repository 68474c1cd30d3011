// The fabric file, which the lab, the planners and the controller share.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ctrl/config/error.hpp"
#include "ctrl/config/switch_config.hpp"
#include "dataplane/base/time.hpp"
#include "dataplane/telemetry/settings.hpp"

namespace weir::config {

struct Fabric {
  using NodeId = uint32_t;  // An index into `nodes`.

  enum class Role : uint8_t { kHost, kSwitch, kBridge, kDpu };

  struct Node {
    std::string name;
    Role role = Role::kHost;
    uint64_t memory_bytes = 0;
    uint64_t aggregate_rate_bps = 0;  // 0 for no limit.
    uint32_t gpus = 0;
    uint32_t cpus = 0;
    bool is_root = false;         // Some job lists the node as a root.
    std::vector<uint32_t> links;  // Indexes into `links`, in the file's order.
    bool sums_own_ranks = false;  // Some job has `ranks_per_host` on it, and no DPU sums them.
    std::optional<wire::Ipv4> address;  // The default for all its links.
    std::string management;             // The switch's Unix socket, or http://HOST:PORT.

    bool aggregates() const { return memory_bytes != 0 || is_root || sums_own_ranks; }
  };

  // Full duplex.
  struct Link {
    std::array<NodeId, 2> ends{};
    uint64_t rate_bps = 0;  // 0 for no limit.
    uint32_t mtu = 1500;
    std::array<std::optional<wire::Ipv4>, 2> addresses;  // By end.
    std::array<std::string, 2> ports;                    // As each end's switch names it.
    // Only the lab reads these. A frame takes `delay`, give or take at most `jitter`.
    Duration delay{};
    Duration jitter{};

    size_t side_of(NodeId node) const { return ends[0] == node ? 0 : 1; }
    NodeId other_end(NodeId node) const { return ends[0] == node ? ends[1] : ends[0]; }
  };

  struct Job {
    std::string name;
    std::vector<NodeId> workers;  // By rank. A host appears once for each of its ranks.
    std::vector<NodeId> roots;    // The candidates; empty for any node.
    std::vector<uint64_t> part_bytes;
    uint32_t ranks_per_host = 1;  // How often `workers` repeats each host.
    bool shares_memory = false;   // The job reserves no memory below its roots.
    bool is_uneven = false;       // The file gives a count for each host; `ranks_per_host` is 1.
  };

  struct Controller {
    wire::Endpoint listen{.port = wire::kDefaultUdpPort};
    std::vector<jobs::Tenant> tenants;
    Management management;  // The controller also sends this token to the switches.
  };

  struct Agents {
    uint16_t port = 4799;
    std::string token;
  };

  struct Telemetry {
    bool stamps = true;
    std::optional<NodeId> collector;
    std::vector<telemetry::Watch> watchlist;
  };

  // A node's number in telemetry, where 0 stands for none.
  static uint32_t telemetry_id(NodeId node) { return node + 1; }

  // Look-ups ignore letter case. The first two throw Error with the nearest name.
  NodeId node_id(std::string_view name) const;
  const Job& job(std::string_view name) const;
  // Null if there is none.
  const Job* find_job(std::string_view name) const;
  std::optional<wire::Ipv4> address_on(NodeId node, uint32_t link) const;

  std::vector<Node> nodes;
  std::vector<Link> links;
  std::vector<Job> jobs;
  Controller controller;
  Agents agents;
  Telemetry telemetry;
  std::unordered_map<std::string, NodeId> ids;  // By name in lower case.
};

std::string_view to_string(Fabric::Role role);

// Each throws Error. `text` is as read_text() gives it, and `file` is its name in messages.
Fabric load_fabric(const std::string& path);
Fabric parse_fabric(const std::string& file, const std::string& text);

}  // namespace weir::config
