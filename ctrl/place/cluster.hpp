// What every agent derives from the fabric file alone: who bids, who owns what, who talks to whom.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include "ctrl/plan/model/hops.hpp"

namespace weir::place {

using config::Fabric;
using plan::kNone;
using plan::NodeId;
using AgentId = uint32_t;   // Hosts with CPUs or GPUs, in the file's order.
using Resource = uint32_t;  // The links by their numbers, and then each node's of every Kind.

// CPUs and GPUs are counted in thousandths.
inline constexpr uint64_t kWholeDevice = 1000;
inline constexpr size_t kMaxAgents = 4096;

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Cluster {
 public:
  enum Kind : uint8_t { kCpus, kGpus, kMemory, kAggregateRate, kKinds };

  // Throws Error if the fabric has no agents, or if one is cut off.
  explicit Cluster(Fabric fabric);
  Cluster(const Cluster&) = delete;

  const Fabric& fabric() const { return fabric_; }
  const plan::Network& network() const { return network_; }
  const plan::Hops& hops() const { return hops_; }
  // Equal for files that give the same agents, resources and owners.
  uint64_t fingerprint() const { return fingerprint_; }

  size_t agents() const { return hosts_.size(); }
  NodeId host(AgentId agent) const { return hosts_[agent]; }
  const std::string& name(AgentId agent) const { return network_.name(hosts_[agent]); }
  // Throws if the name is not that of an agent's host.
  AgentId agent_named(std::string_view host_name) const;
  // Throws Error if the fabric gives the agent's host no address.
  wire::Endpoint endpoint(AgentId agent) const;

  const std::vector<AgentId>& neighbours(AgentId agent) const { return neighbours_[agent]; }
  // The most steps from neighbour to neighbour that lie between two agents.
  uint32_t diameter() const { return diameter_; }

  // Where a host's link leads, past its DPU if it has one.
  NodeId switch_at(const plan::Network::Port& port) const;
  // A rack is the agents whose first links lead to one switch. Its id is that of its first agent.
  AgentId rack(AgentId agent) const { return racks_[agent]; }
  const std::vector<AgentId>& rack_mates(AgentId agent) const { return in_rack_[racks_[agent]]; }
  // The links from the rack's switch to other switches.
  const std::vector<plan::LinkId>& uplinks(AgentId agent) const { return uplinks_[racks_[agent]]; }

  size_t resources() const { return capacity_.size(); }
  bool is_link(Resource resource) const { return resource < fabric_.links.size(); }
  Resource of(NodeId node, Kind kind) const { return fabric_.links.size() + node * kKinds + kind; }
  // These two are not for links.
  NodeId node_of(Resource resource) const { return (resource - fabric_.links.size()) / kKinds; }
  Kind kind_of(Resource resource) const {
    return static_cast<Kind>((resource - fabric_.links.size()) % kKinds);
  }
  const std::vector<uint64_t>& capacity() const { return capacity_; }
  // kNone for what has no capacity.
  AgentId owner(Resource resource) const { return owners_[resource]; }
  const std::vector<Resource>& owned_by(AgentId agent) const { return owned_[agent]; }
  std::string describe(Resource resource) const;

  uint64_t most_cpus() const { return most_cpus_; }  // On any one host.
  uint64_t most_gpus() const { return most_gpus_; }
  uint64_t slowest_link_bps() const { return slowest_link_bps_; }

 private:
  void find_agents();
  void find_racks();
  void set_capacities();
  void choose_owners();
  void choose_neighbours();
  void take_fingerprint();

  Fabric fabric_;
  plan::Network network_;
  plan::Hops hops_;
  uint64_t fingerprint_ = 0;
  std::vector<NodeId> hosts_;
  std::vector<std::vector<AgentId>> neighbours_;
  uint32_t diameter_ = 0;
  std::vector<AgentId> racks_;
  std::vector<std::vector<AgentId>> in_rack_;
  std::vector<std::vector<plan::LinkId>> uplinks_;
  std::vector<uint64_t> capacity_;
  std::vector<AgentId> owners_;
  std::vector<std::vector<Resource>> owned_;
  uint64_t most_cpus_ = 0;
  uint64_t most_gpus_ = 0;
  uint64_t slowest_link_bps_ = 0;
};

}  // namespace weir::place
