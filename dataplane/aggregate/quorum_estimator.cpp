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

QuorumEstimator::Advice QuorumEstimator::close(const wire::QuorumRound& round, Time now) {
  const uint16_t floor = std::clamp<uint16_t>(round.params.ranks, 1, world_);
  const Duration least_grace = std::chrono::microseconds(round.params.grace_us);
  const size_t middle = std::min<size_t>((world_ - catching_up_ + 1U) / 2, floor);
  // Ranks that are catching up can complete a quorum before the middle one of the others comes.
  // Such a call shows nobody to be late.
  const bool is_telling = middle != 0 && middle <= arrivals_.size() &&
                          (has_everyone() || catching_up_ + middle <= round.needed);
  late_ranks_[calls_++ % late_ranks_.size()] =
      is_telling ? count_late(arrivals_[middle - 1], least_grace) : 0;
  closed_at_ = now;

  auto ranked = late_ranks_;
  std::ranges::nth_element(ranked, ranked.begin() + kLateCalls - 1, std::greater());
  const Duration grace = short_graces_left_ != 0 ? std::min(2 * spread_, step_ / 4) : tolerance();
  return {std::max<uint16_t>(world_ - ranked[kLateCalls - 1], floor), std::max(least_grace, grace)};
}

uint16_t QuorumEstimator::count_late(Time median, Duration least_grace) {
  step_ = closed_at_ < median ? median - closed_at_ : Duration();
  const auto on_time =
      std::ranges::upper_bound(arrivals_, median + std::max(tolerance(), least_grace));
  const auto late = static_cast<uint16_t>(world_ - catching_up_ - (on_time - arrivals_.begin()));

  // A rank that missed a short grace may not have been late. If that counted as proof, the job
  // would leave out its last ranks for ever.
  if (short_graces_left_ != 0 && !has_everyone()) {
    --short_graces_left_;
    return late;
  }
  // A straggler that a wide spread has let in must not keep it wide. The early ranks bound it.
  const Duration widest = std::max({3 * (median - arrivals_.front()), step_ / 8, least_grace});
  spread_ += (std::min(on_time[-1] - median, widest) - spread_) / 8;
  // A straggler is not late in the calls with which it catches up.
  if (late == 0 && catching_up_ != 0) return 0;
  late_in_a_row_ = late == 0 ? 0 : late_in_a_row_ + 1;
  short_graces_left_ = late_in_a_row_ >= kLateCalls ? kCallsPerCheck - 1 : 0;
  return late;
}

}  // namespace weir::aggregate
