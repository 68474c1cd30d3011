// A device that reaches the switches, and kernel sockets beside it for ranks' aggregators.
#pragma once

#include <functional>
#include <memory>

#include "nic/transport/transport.hpp"

namespace weir::host {

// `reopen` gives a device in place of one that has broken down, or null.
std::unique_ptr<Transport> with_sockets(std::unique_ptr<Transport> device,
                                        std::function<std::unique_ptr<Transport>()> reopen);

}  // namespace weir::host
