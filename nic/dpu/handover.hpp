// Takes a DPU's ports from the bridge that forwards on them, and gives them back.
//
// A record on disk says how to give them back. It is written before anything changes, so neither
// step needs the switch, its file, or the end of an earlier step.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "nic/dpu/port_owner.hpp"

namespace weir::dpu {

// Takes the interfaces, after releasing the ports of an existing record. Returns the owner of each.
// If it throws, no port is taken.
std::vector<PortOwner> take_ports(const std::vector<std::string>& interfaces,
                                  const std::filesystem::path& record, const Runner& run);

// False if there is no record. If a command fails, it runs the rest, keeps the record and throws.
bool release_ports(const std::filesystem::path& record, const Runner& run);

}  // namespace weir::dpu
