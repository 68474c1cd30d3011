// With WEIR_SIM_TRACE set, prints each packet that is sent or delivered.
#pragma once

#include <string_view>

#include "dataplane/base/time.hpp"
#include "tests/sim/link.hpp"

namespace weir::sim {

void trace(Time now, std::string_view event, const Datagram& datagram);

}  // namespace weir::sim
