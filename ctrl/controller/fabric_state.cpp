#include "ctrl/controller/fabric_state.hpp"

#include <algorithm>

#include "dataplane/base/text.hpp"

namespace weir::controller {

FabricState::FabricState(const Fabric& fabric, std::vector<SwitchReport> by_node)
    : fabric_(&fabric), nodes_(std::move(by_node)) {
  nodes_.resize(fabric.nodes.size());
}

const TreeView* FabricState::tree(NodeId node, uint64_t key) const {
  if (view(node) == nullptr) return nullptr;
  const std::vector<TreeView>& trees = view(node)->trees;
  const auto found = std::ranges::find(trees, key, &TreeView::key);
  return found == trees.end() ? nullptr : &*found;
}

void FabricState::exclude_switches_without(uint8_t wire_version) {
  for (SwitchReport& node : nodes_) {
    if (!node.view) continue;
    const uint8_t nearest = std::min(std::max(wire_version, node.view->oldest_wire_version),
                                     node.view->newest_wire_version);
    if (nearest == wire_version) continue;
    node.version_conflict = fmt::format("speaks wire version {}, and the job's ranks version {}",
                                        nearest, wire_version);
  }
}

std::string FabricState::obstacle(NodeId node) const {
  const std::string subject = fmt::format("switch '{}' ", name(node));
  if (is_silent(node))
    return subject + (nodes_[node].is_unreachable ? "is silent: " : "cannot be managed: ") +
           error(node);
  if (view(node) == nullptr) return subject + "has no 'management' in the fabric file";
  if (is_excluded(node)) return subject + nodes_[node].version_conflict;
  if (view(node)->is_draining) return subject + "is draining";
  return view(node)->is_forwarding ? "" : subject + "has stopped forwarding";
}

const AggregatorView::Port* FabricState::port(NodeId node, LinkId link) const {
  if (view(node) == nullptr) return nullptr;
  const std::string& named = fabric_->links[link].ports[fabric_->links[link].side_of(node)];
  const auto own = fabric_->address_on(node, link);
  const AggregatorView::Port* for_any_address = nullptr;
  for (const AggregatorView::Port& each : view(node)->ports) {
    if (named.empty() ? own && each.address == own : each.name == named) return &each;
    if (each.address == wire::Ipv4{}) for_any_address = &each;
  }
  return for_any_address;
}

bool FabricState::is_down(LinkId link) const {
  return std::ranges::any_of(fabric_->links[link].ends, [&](NodeId end) {
    const AggregatorView::Port* const own = port(end, link);
    return own != nullptr && !own->is_up;
  });
}

// A host's links keep working when its aggregator stops.
bool FabricState::has_failed(LinkId link) const {
  return is_down(link) || std::ranges::any_of(fabric_->links[link].ends, [&](NodeId end) {
           return fabric_->nodes[end].role == Fabric::Role::kSwitch &&
                  (view(end) != nullptr ? !view(end)->is_forwarding || is_excluded(end)
                                        : is_silent(end));
         });
}

std::vector<LinkId> FabricState::failed_links() const {
  std::vector<LinkId> failed;
  for (LinkId link = 0; link < fabric_->links.size(); ++link) {
    if (has_failed(link)) failed.push_back(link);
  }
  return failed;
}

std::vector<std::string> FabricState::faults() const {
  std::vector<std::string> found;
  for (NodeId node = 0; node < nodes_.size(); ++node) {
    if (fabric_->nodes[node].management.empty()) continue;
    // A refusal quotes the first fault, so the faults that waiting cannot cure come first.
    if (std::string fault = obstacle(node); !fault.empty()) {
      found.insert(is_excluded(node) ? found.begin() : found.end(), std::move(fault));
    }
  }
  for (LinkId link = 0; link < fabric_->links.size(); ++link) {
    if (is_down(link)) found.push_back(describe_down(link));
  }
  return found;
}

std::string FabricState::describe_down(LinkId link) const {
  const auto [a, b] = fabric_->links[link].ends;
  return fmt::format("the link between '{}' and '{}' is down", name(a), name(b));
}

wire::Ipv4 FabricState::address(NodeId node, LinkId link) const {
  if (const auto own = fabric_->address_on(node, link)) return *own;
  throw plan::Error(fmt::format("the fabric file gives '{}' no address on its link to '{}'",
                                name(node), name(fabric_->links[link].other_end(node))));
}

wire::Endpoint FabricState::endpoint(NodeId node, LinkId link) const {
  if (const AggregatorView::Port* own = port(node, link))
    return {address(node, link), own->udp_port};
  return {address(node, link),
          view(node) != nullptr ? view(node)->udp_port : wire::kDefaultUdpPort};
}

}  // namespace weir::controller
