// Threads of this process that libweir takes for ranks on different hosts.
#pragma once

#include <string>
#include <vector>
#include <weir/weir.hpp>

namespace weir::test {

// It holds for the communicators that this thread makes from now on.
void pretend_to_be_on(int host);

// `hosts` has each rank's host. Throws unless each host roots a tree, and ranks that share one sum
// in shared memory.
Comm join_with_no_switch(const std::vector<int>& hosts, const std::string& job, int rank);

}  // namespace weir::test
