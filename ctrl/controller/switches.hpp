// How the controller reaches the fabric's switches.
#pragma once

#include <cstdint>
#include <vector>

#include "ctrl/controller/fabric_state.hpp"

namespace weir::controller {

// Any thread may call. A request to a switch has a timeout, and throws if it fails.
class Switches {
 public:
  // Returns the switches' last answers, without waiting.
  virtual FabricState state() = 0;
  // Asks all switches again, and waits for those that answered last time.
  virtual FabricState fresh_state() = 0;

  virtual std::vector<TreeView> trees(NodeId node) = 0;
  virtual jobs::Installed install(NodeId node, const jobs::Installation& installation) = 0;
  virtual void remove(NodeId node, uint64_t key) = 0;
  virtual void set_pins(NodeId node, uint64_t key, const std::vector<Pin>& pins) = 0;

 protected:
  ~Switches() = default;
};

}  // namespace weir::controller
