// A tree while it is built or changed.
#pragma once

#include <map>

#include "ctrl/plan/model/problem.hpp"

namespace weir::plan {

class TreeEditor {
 public:
  TreeEditor(const Network& network, const Job& job, const Tree& tree);

  // Adds a path that ends in the tree. Does nothing if its start is in the tree already. A host on
  // the way becomes an aggregator, as it cannot forward.
  void graft(const Flow& flow);
  // Cuts a node, with all below it, from its parent.
  void detach(NodeId child);
  // Reconnects a detached node by the cheapest path, to an aggregator or to a switch on a flow.
  void attach(NodeId child, const Roles& roles, const Prices& prices);
  // Ends flows at aggregators that they pass, and removes aggregators that have nothing to add up.
  void simplify();

  bool sends(NodeId node) const { return flows_.contains(node); }
  std::vector<NodeId> senders() const;
  std::vector<Use> uses() const;  // One for each hop of each flow.
  Tree tree() const;

 private:
  // A place to attach to. With `crossing`, it splits the flow of that child.
  struct AttachPoint {
    bool is_open = false;
    bool adds_up = false;  // The node already sums, so its aggregate rate costs no more.
    NodeId crossing = kNone;
  };

  bool has(NodeId node) const { return node == root_ || sends(node); }
  bool is_under(NodeId node, NodeId ancestor) const;
  size_t inputs(NodeId node) const;
  void put(Flow flow);
  std::vector<AttachPoint> attach_points(NodeId child, const Roles& roles) const;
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
