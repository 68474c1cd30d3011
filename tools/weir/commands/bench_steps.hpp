// The options with which `weir bench` emulates training, with ranks that are late.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/weir/bench/steps.hpp"
#include "tools/weir/command.hpp"

namespace weir::tools {

struct StepOptions {
  std::string compute;
  std::vector<std::string> slow;
  std::string slow_at_random;
  std::string step_times;
  int64_t seed = 1;
  std::string quorum;
  std::string grace;
  std::string max_lag;
  bool dynamic = false;
};

std::vector<Option> options_for(StepOptions& options);

// Returns nothing unless an option or the environment asks for emulated training. Exports the
// quorum options as WEIR_QUORUM* variables, which libweir reads. Throws UsageError.
std::optional<bench::Training> training_of(const StepOptions& options);

}  // namespace weir::tools
