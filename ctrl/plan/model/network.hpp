// The fabric as the planners search it: a graph, and the resources that trees share.
#pragma once

#include <limits>
#include <string>
#include <vector>

#include "ctrl/plan/plan.hpp"

namespace weir::plan {

// A node that can forward or aggregate. Searches leave out the rest, which are most of the hosts.
using Site = uint32_t;
// A link (each direction apart, if flows load only one), or a node's aggregate rate.
using Resource = uint32_t;
inline constexpr uint32_t kNone = std::numeric_limits<uint32_t>::max();

struct Use {
  Resource resource;
  double times;  // How much of the resource one unit of rate takes.
  bool operator==(const Use&) const = default;
};
using Load = std::vector<Use>;       // Each resource once, ascending.
using Prices = std::vector<double>;  // By resource.

// Sorts the uses, and adds up those of one resource.
Load combined(Load uses);
double cost_of(const Load& load, const Prices& prices);

// Rates are in units of the fastest link, which keeps linear programs well scaled.
class Network {
 public:
  struct Port {
    NodeId peer;
    LinkId link;
  };
  struct Arc {
    Site to;
    LinkId link;
    Resource resource;
  };

  // With `has_ranks`, every job's workers are sites.
  Network(const Fabric& fabric, bool one_way, const std::vector<LinkId>& failed_links,
          bool has_ranks = false);

  const Fabric& fabric() const { return fabric_; }
  const std::string& name(NodeId node) const { return fabric_.nodes[node].name; }
  bool forwards(NodeId node) const { return fabric_.nodes[node].role != Fabric::Role::kHost; }
  bool one_way() const { return one_way_; }
  double unit_bps() const { return unit_bps_; }

  const std::vector<Port>& ports(NodeId node) const {
    return ports_[node];
  }                                                                        // Without failed links.
  const std::vector<Arc>& arcs(NodeId node) const { return arcs_[node]; }  // Only links to sites.
  size_t sites() const { return nodes_.size(); }
  NodeId node(Site site) const { return nodes_[site]; }
  Site site(NodeId node) const { return sites_[node]; }  // Or kNone.
  double search_work() const { return search_work_; }    // One search's estimated ns.

  Resource of_link(LinkId link, NodeId from) const {
    return one_way_ ? 2 * link + (fabric_.links[link].ends[0] == from ? 0 : 1) : link;
  }
  Resource of_node(NodeId node) const { return link_resources_ + node; }
  // What a tree with no flows uses: it stays inside its host, at the speed of the host's ports.
  Resource inside(NodeId node) const { return of_node(node) + fabric_.nodes.size(); }
  bool is_link(Resource resource) const { return resource < link_resources_; }
  // By resource. A node with no aggregate rate has an infinite one.
  const std::vector<double>& capacity() const { return capacity_; }
  std::string describe(Resource resource) const;
  void reserve(const Load& load, double rate);

 private:
  void set_capacities();

  const Fabric& fabric_;
  bool one_way_;
  Resource link_resources_;
  double unit_bps_ = 0;
  double search_work_ = 0;
  std::vector<std::vector<Port>> ports_;
  std::vector<std::vector<Arc>> arcs_;
  std::vector<NodeId> nodes_;
  std::vector<Site> sites_;
  std::vector<double> capacity_;
};

}  // namespace weir::plan
