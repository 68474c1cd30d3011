// Another net plugin, to which this one forwards.
#pragma once

#include "nic/library/variable.hpp"
#include "nic/nccl/abi.hpp"

namespace weir::nccl {

// Loads the plugin for good, and gives its table as version 11. The name is as in NCCL_NET_PLUGIN.
// As with any plugin, only `name` and `init` may be used until `init` has succeeded. Throws.
const Net& load_other_plugin(const host::Variable& name);

}  // namespace weir::nccl
