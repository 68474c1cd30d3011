// How long each rank computes in each step of an emulated training run.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "dataplane/base/time.hpp"

namespace weir::bench {

// All ranks hold equal copies, so each knows every other's times.
struct ComputeTimes {
  Duration usual{};
  std::map<int, double> slow_ranks;  // Maps a rank to its factor.
  double chance = 0;                 // The probability that `chance_factor` slows a step.
  double chance_factor = 1;
  uint64_t seed = 0;
  std::vector<std::vector<double>> trace;  // Factors by step and worker. Both repeat.

  Duration of(int rank, uint64_t step) const;
  // The steps' total, if each lasts until the `quorum` fastest of `world` ranks are done.
  Duration total(uint64_t steps, int quorum, int world) const;
};

}  // namespace weir::bench
