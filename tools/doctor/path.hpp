#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tools/doctor/finding.hpp"

namespace weir::doctor {

struct Target {
  std::string host;
  uint16_t port = 0;
};

// "HOST[:PORT],...", as in WEIR_SWITCH. Throws config::Error.
std::vector<Target> parse_targets(std::string_view list);

// Whether each lane answers, in which wire version, and up to what size. Takes seconds at most.
Findings check_path(const Target& target);

}  // namespace weir::doctor
