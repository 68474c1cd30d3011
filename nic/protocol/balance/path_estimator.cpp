#include "nic/protocol/balance/path_estimator.hpp"

#include <algorithm>
#include <cmath>

#include "nic/protocol/balance/cost.hpp"

namespace weir::host {
namespace {

constexpr size_t kMostSlices = 64;
constexpr double kLeastResults = 4;
// The first slice has the path's delay and its shapers' bursts, and so no steady pace.
constexpr size_t kFirstSteady = 1;
// A change of pace counts if it is by this factor, and has lasted for this many slices.
constexpr double kLeastChange = 1.5;
constexpr size_t kLeastLasting = 3;
// A slice that took this many times the mean holds a pause.
constexpr double kPause = 4;

int32_t to_cost(double cost_ns) {
  return static_cast<int32_t>(std::clamp<double>(cost_ns * kCostPerNanosecond, 1, kHighestCost));
}

}  // namespace

PathEstimator::Slice& PathEstimator::Slice::operator+=(const Slice& other) {
  results += other.results;
  wait_ns += other.wait_ns;
  marked += other.marked;
  lost += other.lost;
  timed += other.timed;
  round_trip_ns += other.round_trip_ns;
  hop_latency_us += other.hop_latency_us;
  hop_busy += other.hop_busy;
  return *this;
}

double PathEstimator::Slice::cost() const { return std::max(wait_ns, 1.0) / results; }

// One sign of congestion is enough, since an ordinary switch stamps nothing and may mark nothing.
bool PathEstimator::Slice::is_more_congested_than(const Slice& other) const {
  const auto exceeds = [&](double Slice::*field, double factor, double margin) {
    return this->*field / results > factor * other.*field / other.results + margin;
  };
  const bool is_longer = timed >= kLeastResults && other.timed >= kLeastResults &&
                         round_trip_ns / timed > 1.25 * other.round_trip_ns / other.timed;
  return is_longer || exceeds(&Slice::marked, 1.5, 0.02) || exceeds(&Slice::lost, 2, 0.05) ||
         exceeds(&Slice::hop_latency_us, 2, 2) || exceeds(&Slice::hop_busy, 1, 64);
}

void PathEstimator::take(const Reading& reading) {
  const auto wait_ns = static_cast<double>(reading.wait.value_or(Duration()).count());
  // Results that came in one burst share the wait before it.
  if (slices_.empty() || (slices_.back().results >= slice_results_ && wait_ns != 0)) {
    if (slices_.size() == kMostSlices) {
      for (size_t at = 0; at < kMostSlices / 2; ++at) slices_[at] = sum(2 * at, 2 * at + 2);
      slices_.resize(kMostSlices / 2);
      slice_results_ *= 2;
    }
    slices_.emplace_back();
  }
  const double count = reading.results;
  slices_.back() += {.results = count,
                     .wait_ns = wait_ns,
                     .marked = reading.is_marked ? count : 0,
                     .lost = reading.was_lost ? count : 0,
                     .timed = reading.round_trip != Duration() ? count : 0,
                     .round_trip_ns = count * static_cast<double>(reading.round_trip.count()),
                     .hop_latency_us = count * reading.hop.latency_us,
                     .hop_busy = count * (reading.hop.utilisation + reading.hop.stalls)};
}

PathEstimator::Slice PathEstimator::sum(size_t first, size_t end) const {
  Slice total;
  for (size_t at = first; at < end; ++at) total += slices_[at];
  return total;
}

int32_t PathEstimator::cost_by_stalls() const {
  const Slice all = sum(0, slices_.size());
  return all.results < kLeastResults ? 0 : to_cost(all.cost());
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
  const bool has_slowed = after.cost() > before.cost();
  const Slice& slower = has_slowed ? after : before;
  const Slice& faster = has_slowed ? before : after;
  if (slower.cost() < kLeastChange * faster.cost() || !slower.is_more_congested_than(faster))
    return std::nullopt;

  // One pause, or the rush after it, is no change. The last slice may be too short to tell alone.
  const double between = std::sqrt(slower.cost() * faster.cost());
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
