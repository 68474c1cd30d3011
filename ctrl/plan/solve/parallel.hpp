#pragma once

#include <cstddef>
#include <functional>

namespace weir::plan {

// Calls `task` for each index below `count`, on TBB's threads. Each must write only its own result.
void in_parallel(size_t count, const std::function<void(size_t)>& task);

}  // namespace weir::plan
