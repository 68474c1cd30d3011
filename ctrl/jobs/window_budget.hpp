// How large a job's reserved windows grow at one aggregator. Switches and controllers use this
// rule.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dataplane/wire/weir/tree_params.hpp"

namespace weir::jobs {

// Every tree starts with this window, which then doubles for as long as the budget allows.
inline constexpr uint32_t kMinWindow = 4;

// Ranks must follow the window in their results, and probe when they are idle.
inline bool can_be_elastic(const wire::TreeParams& params) {
  return params.version > 1 && params.has(wire::kQuorums) && params.window <= wire::kMaxWindow;
}

class WindowBudget {
 public:
  WindowBudget(uint64_t free_bytes, uint64_t job_memory_bytes, uint32_t max_window)
      : left_(std::min(free_bytes / kShareOfFree, job_memory_bytes)), max_window_(max_window) {}

  // `bytes` is what the window takes now, and so what doubling it would add.
  bool allows_doubling(uint32_t window, uint64_t bytes) const {
    return window < max_window_ && bytes <= left_;
  }
  // The least window is granted even if it exceeds the budget.
  void spend(uint64_t bytes) { left_ -= std::min(left_, bytes); }

 private:
  // A job gets a quarter of what is free, so that later jobs and plans get less and not nothing.
  static constexpr uint64_t kShareOfFree = 4;

  uint64_t left_;
  uint32_t max_window_;
};

}  // namespace weir::jobs
