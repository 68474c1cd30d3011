// The checks on a collective's arguments.
#pragma once

#include <weir/weir.h>

#include "nic/library/communicator.hpp"

namespace weir::host {

struct Arguments {
  wire::Collective collective{};
  const void* send = nullptr;
  void* receive = nullptr;
  size_t count = 0;
  weir_dtype dtype = WEIR_U8;
  weir_op op = WEIR_SUM;
  int root = 0;
  bool wants_quorum = false;  // True even if the job has no quorum. `send` may then be null.
  const weir_quorum* quorum = nullptr;
  weir_turnout* turnout = nullptr;
};

// Throws Error, which names the argument at fault. A timeout of zero stands for the job's.
Operation make_operation(const Arguments& arguments, const Communicator& communicator,
                         Duration timeout);

}  // namespace weir::host
