// A device's use of a kernel interface, whose MTU it may raise for as long as it is open.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dataplane/base/descriptor.hpp"
#include "dataplane/socket/kernel_interface.hpp"

namespace weir::dpdk {

// Gives the interface its old MTU back, unless somebody has set another since, or another claim
// in any process may depend on the raised one.
class MtuClaim {
 public:
  // Make it before reading or changing the MTU. Throws std::system_error.
  explicit MtuClaim(const KernelInterface& interface);
  MtuClaim(const MtuClaim&) = delete;
  MtuClaim& operator=(const MtuClaim&) = delete;
  ~MtuClaim() { release(); }

  void will_raise_to(uint32_t mtu) { raised_ = std::max(raised_, mtu); }
  void release();

 private:
  const unsigned index_;
  Descriptor marker_;  // An abstract socket, which all in the interface's namespace can see.
  uint32_t found_ = 0;
  uint32_t raised_ = 0;
};

}  // namespace weir::dpdk
