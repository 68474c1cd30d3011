// The transport over the kernel's UDP sockets.
#pragma once

#include <memory>
#include <vector>

#include "nic/transport/transport.hpp"

namespace weir::host {

// Its sleep also ends when `other_descriptor` is readable.
std::unique_ptr<Transport> open_udp(const std::vector<wire::Endpoint>& switches,
                                    int other_descriptor = -1);

}  // namespace weir::host
