// The fabric as its switches last reported it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ctrl/api/tree_views.hpp"
#include "ctrl/controller/job_info.hpp"

namespace weir::controller {

struct SwitchReport {
  std::shared_ptr<const AggregatorView> view;  // Null for a node that is not managed, or is silent.
  std::string error;                           // Why the switch is silent.
  std::string version_conflict;                // Set by FabricState::exclude_switches_without().
  bool is_unreachable = true;  // False if the error is of another kind, such as a wrong token.
};

class FabricState {
 public:
  FabricState(const Fabric& fabric, std::vector<SwitchReport> by_node);

  const Fabric& fabric() const { return *fabric_; }
  const std::string& name(NodeId node) const { return fabric_->nodes[node].name; }
  const AggregatorView* view(NodeId node) const { return nodes_[node].view.get(); }
  const std::string& error(NodeId node) const { return nodes_[node].error; }
  bool is_silent(NodeId node) const {
    return !view(node) && !fabric_->nodes[node].management.empty();
  }
  const TreeView* tree(NodeId node, uint64_t key) const;

  // From now on, treats the switches that do not serve this wire version as if they had failed.
  // They could neither sum its packets nor keep them on their pinned paths.
  void exclude_switches_without(uint8_t wire_version);

  // Says why new trees cannot aggregate at the node, or nothing.
  std::string obstacle(NodeId node) const;
  // Whether a switch at one end reports the link as down.
  bool is_down(LinkId link) const;
  // The links that are down, and those of switches that are silent, stopped or excluded.
  std::vector<LinkId> failed_links() const;
  bool has_failed(LinkId link) const;
  // Such as "switch 'spine0' is silent: ..." and "the link between 'a' and 'b' is down".
  std::vector<std::string> faults() const;
  std::string describe_down(LinkId link) const;

  // These throw plan::Error if the file gives the node no address on the link.
  wire::Ipv4 address(NodeId node, LinkId link) const;
  wire::Endpoint endpoint(NodeId node, LinkId link) const;
  // Null if the node is no managed switch, or has no such port.
  const AggregatorView::Port* port(NodeId node, LinkId link) const;

 private:
  bool is_excluded(NodeId node) const { return !nodes_[node].version_conflict.empty(); }

  const Fabric* fabric_;
  std::vector<SwitchReport> nodes_;
};

}  // namespace weir::controller
