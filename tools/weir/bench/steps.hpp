// Times and checks an emulated training run on one rank: it sleeps, and then sums floats.
#pragma once

#include <weir/weir.hpp>

#include <cstdint>

#include "tools/weir/bench/compute_times.hpp"

namespace weir::bench {

struct Training {
  ComputeTimes compute;
  bool has_quorum = false;
  int64_t warmups = 0;
  int64_t steps = 1;
};

// The figures of one size, over all ranks.
struct StepRow {
  uint64_t bytes = 0;
  double steps_per_second = 0;
  double inputs_per_second = 0;  // A rank that is behind skips steps, and has no input for those.
  double contributors = 0;       // This and `quorum` are means over the steps.
  double quorum = 0;
  // These two are predicted from the compute times alone, with no step skipped.
  double waiting_steps_per_second = 0;
  double best_steps_per_second = 0;
  uint64_t wrong = 0;
};

StepRow train(const Comm& comm, const Training& training, uint64_t bytes);

}  // namespace weir::bench
