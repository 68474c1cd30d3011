// Takes a DPU's ports from the bridge that forwards on them, and gives them back.
//
// A record on disk says how to give them back. It is written before anything changes, so neither
// step needs the switch, its file, or the end of an earlier step.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "nic/dpu/holders.hpp"

namespace weir::dpu {

// First releases what a record that is already there holds. Returns who held each interface. If it
// throws, it has taken none.
std::vector<Holding> take_ports(const std::vector<std::string>& interfaces,
                                const std::filesystem::path& record, const Runner& run);

// False if there is no record. If a command fails, it runs the rest, keeps the record and throws.
bool release_ports(const std::filesystem::path& record, const Runner& run);

}  // namespace weir::dpu
