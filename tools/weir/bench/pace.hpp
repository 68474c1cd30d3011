// How long each rank computes in each step of an emulated training run.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "dataplane/base/time.hpp"

namespace weir::bench {

// Every rank has the same one, and so knows the times of all.
struct Pace {
  Duration usual{};
  std::map<int, double> slow_ranks;  // With their factors.
  double chance = 0;                 // That a rank takes `chance_factor` times as long in a step.
  double chance_factor = 1;
  uint64_t seed = 0;
  std::vector<std::vector<double>> trace;  // Factors by step and worker. Both repeat.

  Duration of(int rank, uint64_t step) const;
  // The steps' total, if each lasts until the `quorum` fastest of `world` ranks are done.
  Duration total(uint64_t steps, int quorum, int world) const;
};

}  // namespace weir::bench
