// The transport over the kernel's UDP sockets.
#pragma once

#include <memory>
#include <vector>

#include "nic/transport/transport.hpp"

namespace weir::host {

std::unique_ptr<Transport> open_udp(const std::vector<wire::Endpoint>& switches);

}  // namespace weir::host
