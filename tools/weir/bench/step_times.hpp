// A CSV file of how long each worker of a real job took for each step.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weir::bench {

struct StepTimes {
  double median = 0;
  std::vector<std::vector<double>> factors;  // Multiples of the median, by step and worker.
};

// A worker that is missing from a step keeps its previous time. Both throw config::Error.
StepTimes parse_step_times(const std::string& file, std::string_view text);
StepTimes load_step_times(const std::string& path);

}  // namespace weir::bench
