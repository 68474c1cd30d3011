#pragma once

#include "dataplane/socket/host_port.hpp"
#include "tools/weir/doctor/finding.hpp"

namespace weir::doctor {

// Whether each lane answers, in which wire version, and up to what size. Takes seconds at most.
Findings check_path(const wire::HostPort& target);

}  // namespace weir::doctor
