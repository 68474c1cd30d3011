#include "ctrl/controller/pooling.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace weir::controller {

std::vector<NodeId> first_hops_in_common(const plan::Tree& shape) {
  std::map<NodeId, std::vector<NodeId>> parents_beyond;
  for (const plan::Flow& flow : shape.flows) parents_beyond[flow.path[1]].push_back(flow.parent());
  std::vector<NodeId> found;
  for (const auto& [node, parents] : parents_beyond) {
    const bool is_member = node == shape.root || shape.flow_from(node) != nullptr;
    if (!is_member && parents.size() > 1 &&
        std::ranges::count(parents, parents.front()) == std::ssize(parents)) {
      found.push_back(node);
    }
  }
  return found;
}

plan::Tree with_aggregators(plan::Tree shape, std::span<const NodeId> switches) {
  std::map<NodeId, plan::Flow> onward;
  for (plan::Flow& flow : shape.flows) {
    const NodeId node = flow.path[1];
    if (std::ranges::count(switches, node) == 0) continue;
    onward[node] = {{flow.path.begin() + 1, flow.path.end()},
                    {flow.links.begin() + 1, flow.links.end()}};
    flow = {{flow.child(), node}, {flow.links.front()}};
  }
  for (auto& [node, flow] : onward) shape.flows.push_back(std::move(flow));
  return shape;
}

}  // namespace weir::controller
