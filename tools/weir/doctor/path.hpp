#pragma once

#include "dataplane/socket/host_port.hpp"
#include "tools/weir/doctor/finding.hpp"

namespace weir::doctor {

// Checks that each lane answers, in which wire version, and up to what size. It can take seconds.
Findings check_path(const wire::HostPort& target);

}  // namespace weir::doctor
