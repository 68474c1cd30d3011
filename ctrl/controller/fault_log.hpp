// Logs the fabric's faults as they come, change and go.
#pragma once

#include <map>
#include <set>
#include <string>

#include "ctrl/controller/fabric_state.hpp"

namespace weir::controller {

// A fault has gone only when a switch says so. One that gave way to another, or that no switch can
// report any more, has not.
class FaultLog {
 public:
  void update(const FabricState& state, const Log& log);

 private:
  std::map<NodeId, std::string> obstacles_;
  std::set<LinkId> down_links_;
};

}  // namespace weir::controller
