#include "ctrl/plan/solve/parallel.hpp"

#include <oneapi/tbb/parallel_for.h>

namespace weir::plan {

void in_parallel(size_t count, const std::function<void(size_t)>& task) {
  tbb::parallel_for(size_t{0}, count, task);
}

}  // namespace weir::plan
