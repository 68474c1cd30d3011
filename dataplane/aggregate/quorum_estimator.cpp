#include "dataplane/aggregate/quorum_estimator.hpp"

#include <algorithm>
#include <functional>

namespace weir::aggregate {
namespace {

// A rank is left out only after it was late in this many recent calls.
constexpr size_t kLateCalls = 3;

}  // namespace

QuorumEstimator::Advice QuorumEstimator::close(const wire::QuorumParams& params, Time now) {
  const uint16_t floor = std::clamp<uint16_t>(params.ranks, 1, world_);
  const Duration least_grace = std::chrono::microseconds(params.grace_us);
  const Time median = arrivals_[std::min<size_t>({(world_ + 1U) / 2, floor, arrivals_.size()}) - 1];
  const Duration step = closed_at_ < median ? median - closed_at_ : Duration();
  closed_at_ = now;

  // Leaving a rank out delays its whole contribution, which a small wait does not justify.
  const Duration tolerance = std::max({3 * spread_, step / 8, least_grace});
  const auto on_time = std::ranges::upper_bound(arrivals_, median + tolerance);
  spread_ += (on_time[-1] - median - spread_) / 8;
  late_ranks_[calls_++ % late_ranks_.size()] = world_ - (on_time - arrivals_.begin());

  auto ranked = late_ranks_;
  std::ranges::nth_element(ranked, ranked.begin() + kLateCalls - 1, std::greater());
  return {std::max<uint16_t>(world_ - ranked[kLateCalls - 1], floor),
          std::max(least_grace, std::min(2 * spread_, step / 4))};
}

}  // namespace weir::aggregate
