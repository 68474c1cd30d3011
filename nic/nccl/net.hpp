// What carries all of NCCL's traffic between hosts that is not CollNet's.
#pragma once

#include "nic/nccl/abi.hpp"

namespace weir::nccl {

// The plugin that WEIR_NCCL_NET names, or else TCP. It is chosen once for the process. Throws.
const Net& carrier();

}  // namespace weir::nccl
