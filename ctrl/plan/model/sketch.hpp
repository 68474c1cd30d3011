// A tree while it is built or changed.
#pragma once

#include <map>

#include "ctrl/plan/model/problem.hpp"

namespace weir::plan {

class Sketch {
 public:
  Sketch(const Network& network, const Job& job, const Tree& tree);

  // Adds a path whose end is in the tree already, unless its start is too. A host on the way
  // becomes an aggregator, as it cannot forward.
  void graft(const Flow& flow);
  // Cuts a node, with all below it, from its parent.
  void detach(NodeId child);
  // Joins it again by the cheapest path: to an aggregator, or to a flow where that passes a switch.
  void attach(NodeId child, const Roles& roles, const Prices& prices);
  // Ends flows at aggregators that they pass, and removes aggregators that have nothing to add up.
  void tidy();

  bool sends(NodeId node) const { return flows_.contains(node); }
  std::vector<NodeId> senders() const;
  std::vector<Use> uses() const;  // One for each hop of each flow.
  Tree tree() const;

 private:
  // A place to attach to. With `crossing`, it splits the flow of that child.
  struct Joint {
    bool is_open = false;
    bool adds_up = false;  // Its aggregate rate is paid for.
    NodeId crossing = kNone;
  };

  bool has(NodeId node) const { return node == root_ || sends(node); }
  bool is_under(NodeId node, NodeId ancestor) const;
  size_t inputs(NodeId node) const;
  void put(Flow flow);
  std::vector<Joint> joints(NodeId child, const Roles& roles) const;
  bool shorten(NodeId child);
  bool dissolve(NodeId node);
  bool lower_root();

  const Network& network_;
  const Job& job_;
  NodeId root_;
  std::map<NodeId, Flow> flows_;       // By child.
  std::map<NodeId, size_t> children_;  // How many, by parent.
};

}  // namespace weir::plan
