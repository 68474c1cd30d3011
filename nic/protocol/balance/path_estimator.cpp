#include "nic/protocol/balance/path_estimator.hpp"

#include <algorithm>
#include <cmath>

#include "nic/protocol/balance/cost.hpp"

namespace weir::host {
namespace {

constexpr size_t kMostSlices = 64;
// The first slice has the path's delay and its shapers' bursts, and so no steady pace.
constexpr size_t kFirstSteady = 1;
// A change of pace counts if it has lasted for this many slices.
constexpr size_t kLeastLasting = 3;
// A slice that took this many times the mean holds a pause.
constexpr double kPause = 4;

}  // namespace

void PathEstimator::take(const Reading& reading) {
  const Slice added = Slice::of(reading);
  // Results that came in one burst share the wait before it.
  if (slices_.empty() || (slices_.back().results >= slice_results_ && added.wait_ns != 0)) {
    if (slices_.size() == kMostSlices) {
      for (size_t at = 0; at < kMostSlices / 2; ++at) slices_[at] = sum(2 * at, 2 * at + 2);
      slices_.resize(kMostSlices / 2);
      slice_results_ *= 2;
    }
    slices_.emplace_back();
  }
  slices_.back() += added;
}

PathEstimator::Slice PathEstimator::sum(size_t first, size_t end) const {
  Slice total;
  for (size_t at = first; at < end; ++at) total += slices_[at];
  return total;
}

int32_t PathEstimator::cost_by_stalls() const {
  const Slice all = sum(0, slices_.size());
  return all.results < Slice::kLeastResults ? 0 : to_cost(all.cost());
}

int32_t PathEstimator::cost_by_telemetry() const {
  if (slices_.size() <= kFirstSteady + 2 * kLeastLasting) return cost_by_stalls();
  if (const auto cost = cost_since_change()) return kSawChange | to_cost(*cost);
  return to_cost(cost_without_pause());
}

// Finds the slice at which a change of pace is most likely.
size_t PathEstimator::likeliest_change() const {
  const Slice all = sum(kFirstSteady, slices_.size());
  Slice before;
  size_t likeliest = kFirstSteady + 1;
  double best = 0;
  for (size_t at = kFirstSteady + 1; at + kLeastLasting <= slices_.size(); ++at) {
    before += slices_[at - 1];
    const Slice after{all.results - before.results, all.wait_ns - before.wait_ns};
    const double step = std::log(after.cost() / before.cost());
    const double score = before.results * after.results * step * step;
    if (score > best) {
      best = score;
      likeliest = at;
    }
  }
  return likeliest;
}

std::optional<double> PathEstimator::cost_since_change() const {
  const size_t change = likeliest_change();
  const Slice before = sum(kFirstSteady, change);
  const Slice after = sum(change, slices_.size());
  if (!after.differs_from(before)) return std::nullopt;

  // One pause, or the rush after it, is no change. The last slice may be too short to tell alone.
  const bool has_slowed = after.cost() > before.cost();
  const double between = std::sqrt(before.cost() * after.cost());
  const size_t end = slices_.size();
  for (const Slice& late : {slices_[end - kLeastLasting], sum(end - kLeastLasting + 1, end)}) {
    if ((late.cost() > between) != has_slowed) return std::nullopt;
  }
  return after.cost();
}

// One long wait with no mark or loss is a process that was held up, and will not come again.
double PathEstimator::cost_without_pause() const {
  Slice all = sum(0, slices_.size());
  const Slice& longest =
      *std::ranges::max_element(slices_.begin() + kFirstSteady, slices_.end(), {}, &Slice::wait_ns);
  if (longest.cost() > kPause * all.cost() && longest.marked + longest.lost == 0) {
    all.results -= longest.results;
    all.wait_ns -= longest.wait_ns;
  }
  return all.cost();
}

}  // namespace weir::host
