// What the planners return: every job's trees, with the path of each flow.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <vector>

#include "ctrl/config/fabric.hpp"

namespace weir::plan {

using config::Fabric;
using NodeId = Fabric::NodeId;
using LinkId = uint32_t;  // An index into the fabric's links.

// No plan can be made. The message names the job, node or floor at fault.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The path from a child to its parent. The nodes between only forward.
struct Flow {
  std::vector<NodeId> path;
  std::vector<LinkId> links;  // One for each hop: this tells parallel links apart.

  NodeId child() const { return path.front(); }
  NodeId parent() const { return path.back(); }
  bool operator==(const Flow&) const = default;
};

// A tree's members are nodes, not ranks: a host sends one flow, however many ranks it has. A worker
// that is a parent or the root adds its own ranks' data. A job on one host may have no flows at
// all.
struct Tree {
  NodeId root = 0;
  std::vector<Flow> flows;      // A node's flow comes after those of its children.
  std::vector<uint32_t> parts;  // Indexes into the job's parts, ascending.
  double rate_bps = 0;
  // The workers that aggregate in their first rank's process, and not in a switch. Ascending.
  std::vector<NodeId> in_ranks;

  std::vector<NodeId> aggregators() const;         // Children before parents, so the root is last.
  std::vector<NodeId> switch_aggregators() const;  // Those that are not in ranks.
  bool is_in_rank(NodeId node) const;
  // It has no work until another tree fails.
  bool is_standby() const { return rate_bps == 0 && parts.empty(); }
  std::vector<NodeId> children(NodeId parent) const;
  const Flow* flow_from(NodeId child) const;  // Null for the root, and for a node outside the tree.
  bool operator==(const Tree&) const = default;
};

struct JobPlan {
  std::vector<Tree> trees;

  double rate_bps() const;
  bool operator==(const JobPlan&) const = default;
};

struct Plan {
  std::vector<JobPlan> jobs;  // In the fabric's order.
  double floor_bps = 0;       // Every job has at least this.
  // A proven limit for the objective: on the total rate at this floor, or on the traffic in bytes.
  double bound = 0;

  double total_bps() const;
  double slowest_bps() const;
  bool operator==(const Plan&) const = default;
};

// The switches that every one of the trees passes or aggregates in, ascending.
std::vector<NodeId> shared_switches(const std::vector<Tree>& trees);
uint64_t part_bytes(const Fabric::Job& job, const std::vector<uint32_t>& parts);
// Bytes times hops, for one pass of all parts towards the root.
double traffic_bytes(const Fabric::Job& job, const JobPlan& plan);
double traffic_bytes(const Fabric& fabric, const Plan& plan);

}  // namespace weir::plan
