// How much the switch and DPDK log.
#pragma once

#include <cstdint>
#include <string>

namespace weir::control {

// `level` is one of DPDK's, from 1 to 8. The type "global" sets the switch's own level and DPDK's
// ceiling. Any other is a regular expression for DPDK's log types, as in testpmd, and throws
// std::invalid_argument if it matches none.
void set_log_level_of(const std::string& type, uint32_t level);

}  // namespace weir::control
