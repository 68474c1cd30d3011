// The flags that `weir plan` and `weir controller` share.
#pragma once

#include <cstdint>
#include <string>

#include "ctrl/plan/planner.hpp"

namespace weir::tools {

struct PlannerChoice {
  std::string objective = "rate";
  std::string method = "fast";
  int64_t seed = 1;

  // Throws UsageError.
  plan::Options options() const;
};

}  // namespace weir::tools
