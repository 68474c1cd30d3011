// A new job among the ranks of an old one.
#pragma once

#include <span>

#include "nic/library/communicator.hpp"

namespace weir::host {

// `members` has the old rank of each new one, or WEIR_NEW_RANK. `job` and `options` may be null,
// and what they leave open is as in the old job. Throws Error.
Setup setup_for_members(const Communicator& old, std::span<const int> members, const char* job,
                        const weir_options* options);

}  // namespace weir::host
