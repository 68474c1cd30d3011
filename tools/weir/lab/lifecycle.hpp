#pragma once

#include <string>
#include <vector>

#include "ctrl/config/switch_config.hpp"
#include "tools/weir/lab/site.hpp"

namespace weir::lab {

struct Choices {
  bool has_controller = true;  // Where the fabric has an aggregator.
  std::vector<std::string> controller_arguments;
  config::Faults faults;  // Of every switch.
};

// Returns once every switch and the controller are ready. If it fails or is interrupted, it leaves
// nothing.
void bring_up(const Site& site, const std::string& fabric_file, const Choices& choices);

// Removes whatever there is of the lab, in any state. False if there was nothing.
bool take_down(const Site& site);

}  // namespace weir::lab
