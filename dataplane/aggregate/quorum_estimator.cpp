#include "dataplane/aggregate/quorum_estimator.hpp"

#include <algorithm>
#include <functional>

namespace weir::aggregate {
namespace {

// A rank is left out only after it was late in this many recent calls.
constexpr size_t kLateCalls = 3;
// While ranks are late in every call, one call in so many still waits to see whether they are.
constexpr uint32_t kCallsPerCheck = 8;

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
  const auto late = static_cast<uint16_t>(world_ - (on_time - arrivals_.begin()));
  late_ranks_[calls_++ % late_ranks_.size()] = late;

  // A rank that missed a short grace may not have been late. If that counted as proof, the job
  // would leave out its last ranks for ever.
  if (short_graces_left_ != 0 && arrivals_.size() < world_) {
    --short_graces_left_;
  } else {
    spread_ += (on_time[-1] - median - spread_) / 8;
    late_in_a_row_ = late == 0 ? 0 : late_in_a_row_ + 1;
    short_graces_left_ = late_in_a_row_ >= kLateCalls ? kCallsPerCheck - 1 : 0;
  }
  const Duration short_grace = std::max(least_grace, std::min(2 * spread_, step / 4));

  auto ranked = late_ranks_;
  std::ranges::nth_element(ranked, ranked.begin() + kLateCalls - 1, std::greater());
  return {std::max<uint16_t>(world_ - ranked[kLateCalls - 1], floor),
          short_graces_left_ != 0 ? short_grace : tolerance};
}

}  // namespace weir::aggregate
