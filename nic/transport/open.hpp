// The choice of a transport.
#pragma once

#include <memory>
#include <string>

#include "nic/transport/transport.hpp"

namespace weir::host {

// A transport that was asked for starts or throws. A memif port that is merely on offer gives way
// to UDP if it cannot be used, and then `passed_over` says why.
std::unique_ptr<Transport> open_transport(const TransportRequest& request,
                                          std::string& passed_over);

}  // namespace weir::host
