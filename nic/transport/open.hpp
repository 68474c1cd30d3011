// The choice of a transport.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "nic/transport/transport.hpp"

namespace weir::host {

struct Transports {
  std::vector<std::unique_ptr<Transport>> by_thread;
  std::string passed_over;  // Why a memif port that was on offer is not used.
};

// A transport that was asked for starts or throws. A memif port that is merely on offer gives way
// to UDP if it cannot be used.
Transports open_transports(TransportRequest request);

}  // namespace weir::host
