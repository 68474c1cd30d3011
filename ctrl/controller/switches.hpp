// How the controller reaches the fabric's switches.
#pragma once

#include <cstdint>
#include <vector>

#include "ctrl/controller/survey.hpp"

namespace weir::controller {

// Any thread may call. A call to one switch ends soon, and throws if it was refused or unanswered.
class Switches {
 public:
  // What is known now.
  virtual Survey survey() = 0;
  // Asks anew, and waits for those that answered last time.
  virtual Survey fresh_survey() = 0;

  virtual std::vector<TreeView> trees(NodeId node) = 0;
  virtual jobs::Installed install(NodeId node, const jobs::Installation& installation) = 0;
  virtual void remove(NodeId node, uint64_t key) = 0;
  virtual void set_pins(NodeId node, uint64_t key, const std::vector<Pin>& pins) = 0;

 protected:
  ~Switches() = default;
};

}  // namespace weir::controller
