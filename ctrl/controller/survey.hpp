// The fabric as its switches last reported it.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ctrl/api/tree_views.hpp"
#include "ctrl/controller/job.hpp"

namespace weir::controller {

struct Sighting {
  std::shared_ptr<const AggregatorView> view;  // Null for a node that is not managed, or is silent.
  std::string error;                           // Why it is silent.
  std::string version_conflict;                // Set by Survey::exclude_switches_without().
};

class Survey {
 public:
  Survey(const Fabric& fabric, std::vector<Sighting> by_node);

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

  // Why new trees cannot aggregate there, or nothing.
  std::string obstacle(NodeId node) const;
  // Whether a switch at one end says so.
  bool is_down(LinkId link) const;
  // Those that are down, and those of silent switches.
  std::vector<LinkId> failed_links() const;
  bool has_failed(LinkId link) const;
  // As in "switch 'spine0' is silent: ..." and "the link between 'a' and 'b' is down".
  std::vector<std::string> troubles() const;

  // These throw plan::Error if the file gives the node no address on the link.
  wire::Ipv4 address(NodeId node, LinkId link) const;
  wire::Endpoint endpoint(NodeId node, LinkId link) const;
  // Null if the node is no managed switch, or has no such port.
  const AggregatorView::Port* port(NodeId node, LinkId link) const;

 private:
  bool is_excluded(NodeId node) const { return !nodes_[node].version_conflict.empty(); }

  const Fabric* fabric_;
  std::vector<Sighting> nodes_;
};

}  // namespace weir::controller
