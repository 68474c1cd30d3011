// NCCL's net table over TCP.
#pragma once

#include "nic/nccl/abi.hpp"

namespace weir::nccl {

const Net& tcp_net();

}  // namespace weir::nccl
