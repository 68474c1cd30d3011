#pragma once

#include <string>

#include "tools/lab/site.hpp"

namespace weir::lab {

// Returns once every switch is ready. If it fails or is interrupted, it leaves nothing.
void bring_up(const Site& site, const std::string& fabric_file);

// Removes whatever there is of the lab, in any state. False if there was nothing.
bool take_down(const Site& site);

}  // namespace weir::lab
