// Estimates one tree's cost from the results that this rank got between two syncs.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "nic/protocol/balance/reading_sum.hpp"

namespace weir::host {

// A cost is always a pace that this rank timed itself. Telemetry only decides which run of
// results stands for the path as it is now, so no lie in it can make a fast tree look slow.
class PathEstimator {
 public:
  // The reading must have a wait.
  void take(const Reading& reading);

  // Both give a cost as cost.hpp defines it, or 0 if there were too few results to tell. The first
  // is the mean wait.
  int32_t cost_by_stalls() const;
  int32_t cost_by_telemetry() const;

 private:
  using Slice = ReadingSum;

  Slice sum(size_t first, size_t end) const;
  size_t likeliest_change() const;
  std::optional<double> cost_since_change() const;
  double cost_without_pause() const;

  // When the slices fill up, neighbours merge, so they always divide the whole time about evenly.
  std::vector<Slice> slices_;
  double slice_results_ = 8;
};

}  // namespace weir::host
