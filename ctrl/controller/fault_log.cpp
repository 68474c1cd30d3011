#include "ctrl/controller/fault_log.hpp"

#include <algorithm>

namespace weir::controller {

void FaultLog::update(const FabricState& state, const Log& log) {
  const auto log_end = [&](const std::string& fault) {
    log("no longer so: " + fault.substr(0, fault.find(':')));
  };
  const Fabric& fabric = state.fabric();
  for (NodeId node = 0; node < fabric.nodes.size(); ++node) {
    if (fabric.nodes[node].management.empty()) continue;
    std::string& logged = obstacles_[node];
    std::string obstacle = state.obstacle(node);
    if (obstacle == logged) continue;
    obstacle.empty() ? log_end(logged) : log(obstacle);
    logged = std::move(obstacle);
  }
  const auto is_silent = [&](NodeId node) { return state.is_silent(node); };
  for (LinkId link = 0; link < fabric.links.size(); ++link) {
    if (state.is_down(link)) {
      if (down_links_.insert(link).second) log(state.describe_down(link));
    } else if (std::ranges::none_of(fabric.links[link].ends, is_silent) &&
               down_links_.erase(link) != 0) {
      log_end(state.describe_down(link));
    }
  }
}

}  // namespace weir::controller
