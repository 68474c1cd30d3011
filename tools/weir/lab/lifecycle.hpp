#pragma once

#include <string>
#include <vector>

#include "ctrl/config/switch_config.hpp"
#include "tools/weir/lab/state_directory.hpp"

namespace weir::lab {

struct UpOptions {
  bool has_controller = true;  // A fabric with no aggregator never gets one.
  std::vector<std::string> controller_arguments;
  config::Faults faults;  // Injected at every switch.
};

// Returns once every switch and the controller are ready. If it fails or is interrupted, it leaves
// nothing.
void bring_up(const StateDirectory& state, const std::string& fabric_file,
              const UpOptions& options);

// Removes whatever there is of the lab, in any state. False if there was nothing.
bool take_down(const StateDirectory& state);

}  // namespace weir::lab
