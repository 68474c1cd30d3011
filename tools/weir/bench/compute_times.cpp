#include "tools/weir/bench/compute_times.hpp"

#include <algorithm>

#include "dataplane/base/random.hpp"

namespace weir::bench {

Duration ComputeTimes::of(int rank, uint64_t step) const {
  double factor = slow_ranks.contains(rank) ? slow_ranks.at(rank) : 1;
  if (Random({seed, static_cast<uint64_t>(rank), step}).chance(chance)) factor *= chance_factor;
  if (!trace.empty()) {
    const std::vector<double>& workers = trace[step % trace.size()];
    factor *= workers[rank % workers.size()];
  }
  return std::chrono::duration_cast<Duration>(usual * factor);
}

Duration ComputeTimes::total(uint64_t steps, int quorum, int world) const {
  Duration total{};
  std::vector<Duration> times(world);
  for (uint64_t step = 0; step < steps; ++step) {
    for (int rank = 0; rank < world; ++rank) times[rank] = of(rank, step);
    std::ranges::nth_element(times, times.begin() + quorum - 1);
    total += times[quorum - 1];
  }
  return total;
}

}  // namespace weir::bench
