#include "ctrl/plan/model/tree_editor.hpp"

#include "ctrl/plan/model/paths.hpp"

namespace weir::plan {
namespace {

// The part of a flow from the node at `first` to the node at `last`.
Flow subpath(const Flow& flow, size_t first, size_t last) {
  return {{flow.path.begin() + first, flow.path.begin() + last + 1},
          {flow.links.begin() + first, flow.links.begin() + last}};
}

size_t position(const Flow& flow, NodeId node) {
  return std::ranges::find(flow.path, node) - flow.path.begin();
}

// Concatenates two flows, and removes any loop that results.
Flow joined(Flow flow, const Flow& rest) {
  for (size_t hop = 0; hop < rest.links.size(); ++hop) {
    flow.path.push_back(rest.path[hop + 1]);
    flow.links.push_back(rest.links[hop]);
    flow = subpath(flow, 0, position(flow, flow.parent()));
  }
  return flow;
}

}  // namespace

TreeEditor::TreeEditor(const Network& network, const Job& job, const Tree& tree)
    : network_(network), job_(job), root_(tree.root) {
  for (const Flow& flow : tree.flows) put(flow);
}

void TreeEditor::put(Flow flow) {
  const NodeId child = flow.child();
  if (sends(child)) detach(child);
  ++children_[flow.parent()];
  flows_.emplace(child, std::move(flow));
}

void TreeEditor::detach(NodeId child) {
  --children_[flows_.at(child).parent()];
  flows_.erase(child);
}

void TreeEditor::graft(const Flow& flow) {
  for (size_t first = 0; first < flow.links.size() && !has(flow.path[first]);) {
    size_t last = first + 1;
    while (last < flow.links.size() && network_.forwards(flow.path[last])) ++last;
    put(subpath(flow, first, last));
    first = last;
  }
}

bool TreeEditor::is_under(NodeId node, NodeId ancestor) const {
  while (node != ancestor) {
    const auto flow = flows_.find(node);
    if (flow == flows_.end()) return false;
    node = flow->second.parent();
  }
  return true;
}

size_t TreeEditor::inputs(NodeId node) const {
  const auto found = children_.find(node);
  return (found == children_.end() ? 0 : found->second) + (job_.is_worker(node) ? 1 : 0);
}

std::vector<TreeEditor::AttachPoint> TreeEditor::attach_points(NodeId child,
                                                               const Roles& roles) const {
  std::vector<AttachPoint> found(network_.sites());
  const auto offer = [&](NodeId node, NodeId crossing) {
    const Site site = network_.site(node);
    if (site == kNone || !roles[site].merges) return;
    if (crossing != kNone && (has(node) || node == child)) return;
    found[site] = {true, crossing == kNone && inputs(node) > 1, crossing};
  };
  offer(root_, kNone);
  for (const auto& [sender, flow] : flows_) {
    if (is_under(flow.parent(), child)) continue;
    offer(sender, kNone);
    for (size_t hop = 1; hop < flow.links.size(); ++hop) offer(flow.path[hop], sender);
  }
  return found;
}

void TreeEditor::attach(NodeId child, const Roles& roles, const Prices& prices) {
  const std::vector<AttachPoint> open = attach_points(child, roles);
  Paths paths(network_, prices);
  paths.start_at(child, 0);
  Site best = kNone;
  double least = kInfinity;
  for (Site site = paths.next(); site != kNone && paths.cost(site) < least; site = paths.next()) {
    const NodeId node = network_.node(site);
    const double total =
        paths.cost(site) + (open[site].adds_up ? 0 : prices[network_.of_node(node)]);
    if (open[site].is_open && total < least) {
      least = total;
      best = site;
    }
    if (network_.forwards(node)) paths.pass(site);
  }
  if (open[best].crossing != kNone) {
    const Flow crossing = flows_.at(open[best].crossing);
    const size_t middle = position(crossing, network_.node(best));
    put(subpath(crossing, 0, middle));
    put(subpath(crossing, middle, crossing.links.size()));
  }
  put(paths.flow_to(best));
}

bool TreeEditor::shorten(NodeId child) {
  const Flow& flow = flows_.at(child);
  for (size_t hop = 1; hop < flow.links.size(); ++hop) {
    const NodeId node = flow.path[hop];
    if (inputs(node) < 2 || is_under(node, child)) continue;
    put(subpath(flow, 0, hop));
    return true;
  }
  return false;
}

bool TreeEditor::dissolve(NodeId node) {
  const size_t count = inputs(node);
  if (count > 1 || (count == 1 && !network_.forwards(node))) return false;
  const Flow onward = flows_.at(node);
  detach(node);
  const auto only =
      std::ranges::find(flows_, node, [](const auto& entry) { return entry.second.parent(); });
  if (only != flows_.end()) put(joined(only->second, onward));
  return true;
}

bool TreeEditor::lower_root() {
  if (inputs(root_) != 1 || job_.is_worker(root_)) return false;
  const NodeId child = std::ranges::find(flows_, root_, [](const auto& entry) {
                         return entry.second.parent();
                       })->first;
  const bool aggregates = inputs(child) > 1;
  if (!aggregates || !(job_.roots.empty() || job_.is_named(child))) return false;
  detach(child);
  root_ = child;
  return true;
}

void TreeEditor::simplify() {
  for (bool changed = true; changed;) {
    changed = lower_root();
    for (const NodeId node : senders()) changed |= dissolve(node) || shorten(node);
  }
}

std::vector<NodeId> TreeEditor::senders() const {
  std::vector<NodeId> nodes;
  for (const auto& [child, flow] : flows_) nodes.push_back(child);
  return nodes;
}

std::vector<Use> TreeEditor::uses() const {
  std::vector<Use> all;
  for (const auto& [child, flow] : flows_) {
    for (size_t hop = 0; hop < flow.links.size(); ++hop) {
      all.push_back({network_.of_link(flow.links[hop], flow.path[hop]), 1});
    }
  }
  return all;
}

Tree TreeEditor::tree() const {
  const auto depth = [&](NodeId node) {
    size_t count = 0;
    for (; node != root_; node = flows_.at(node).parent()) ++count;
    return count;
  };
  std::map<size_t, std::vector<NodeId>, std::greater<>> by_depth;
  for (const auto& [child, flow] : flows_) by_depth[depth(child)].push_back(child);
  Tree tree{.root = root_};
  for (const auto& [level, nodes] : by_depth) {
    for (const NodeId child : nodes) tree.flows.push_back(flows_.at(child));
  }
  return tree;
}

}  // namespace weir::plan
