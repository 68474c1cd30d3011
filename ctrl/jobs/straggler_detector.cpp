#include "ctrl/jobs/straggler_detector.hpp"

#include <algorithm>

namespace weir::jobs {
namespace {

using namespace std::chrono_literals;
using Reason = wire::Lateness::Cause;

constexpr Duration kShortestInterval = 200ms;
constexpr uint64_t kCallsInInterval = 4;
constexpr size_t kIntervals = 5;
constexpr Duration kLong = aggregate::StragglerSampler::kLong;

// Returns the lower median, so that half of the children may be late.
template <typename T>
T median(std::vector<T> values) {
  const auto middle = values.begin() + static_cast<ptrdiff_t>((values.size() - 1) / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

// Each child's mean lateness beyond the median child's, and how far that scatters.
struct Excess {
  Excess(const std::vector<uint64_t>& now_ns, const std::vector<uint64_t>& before_ns,
         uint64_t samples) {
    for (size_t child = 0; child < now_ns.size(); ++child) {
      of.emplace_back((now_ns[child] - before_ns[child]) / std::max<uint64_t>(samples, 1));
    }
    const Duration usual = median(of);
    std::vector<Duration> distances;
    for (Duration& each : of) {
      distances.push_back(std::chrono::abs(each - usual));
      each = std::max(each - usual, Duration());
    }
    noise = 4 * median(distances);
  }

  std::vector<Duration> of;
  Duration noise{};
};

}  // namespace

StragglerDetector::Counts StragglerDetector::read(const aggregate::StragglerSampler& samples,
                                                  Time now) {
  Counts counts{now, samples.starts(), samples.streams()};
  for (const aggregate::StragglerSampler::Child& child : samples.children()) {
    counts.start_ns.push_back(child.start_ns.get());
    counts.stream_ns.push_back(child.stream_ns.get());
    counts.idle_ns.push_back(child.idle_ns.get());
    counts.long_starts.push_back(child.long_starts.get());
    counts.long_start_ns.push_back(child.long_start_ns.get());
  }
  return counts;
}

bool StragglerDetector::ends_interval(uint64_t starts, Time now) const {
  return now - before_.at >= kShortestInterval && starts - before_.starts >= kCallsInInterval;
}

void StragglerDetector::sample(const aggregate::StragglerSampler& samples, Time now) {
  if (samples.starts() == 0) return;
  if (before_.starts == 0 || ends_interval(samples.starts(), now)) sample(read(samples, now));
}

void StragglerDetector::sample(const Counts& counts) {
  if (before_.starts == 0) before_ = counts;
  if (!ends_interval(counts.starts, counts.at)) return;
  intervals_.push_back(classify(counts));
  if (intervals_.size() > kIntervals) intervals_.pop_front();
  before_ = counts;

  lateness_.assign(counts.start_ns.size(), {});
  most_us_ = 0;
  for (size_t child = 0; child < lateness_.size(); ++child) {
    std::vector<uint32_t> spans;
    size_t for_compute = 0;
    size_t for_path = 0;
    for (const Interval& interval : intervals_) {
      spans.push_back(interval[child].us);
      for_compute += interval[child].cause == Reason::kCompute ? 1 : 0;
      for_path += interval[child].cause == Reason::kPath ? 1 : 0;
    }
    lateness_[child].us = median(spans);
    most_us_ = std::max(most_us_, lateness_[child].us);
    if (for_compute + for_path <= kIntervals / 2) continue;
    lateness_[child].cause = for_path > for_compute ? Reason::kPath : Reason::kCompute;
  }
}

// A child that starts late stays that late through the call, if its link is as fast as the others'.
// A child on a slow path falls behind during the call, or starts late without a longer pause.
StragglerDetector::Interval StragglerDetector::classify(const Counts& counts) const {
  const uint64_t calls = counts.starts - before_.starts;
  const Duration step = (counts.at - before_.at) / calls;
  const Excess start(counts.start_ns, before_.start_ns, calls);
  const Excess pause(counts.idle_ns, before_.idle_ns, calls);
  const Excess stream(counts.stream_ns, before_.stream_ns, counts.streams - before_.streams);

  Interval interval(start.of.size());
  for (size_t child = 0; child < interval.size(); ++child) {
    const Duration late = start.of[child];
    // In a step of many calls, only the first shows slow compute.
    const uint64_t long_starts = counts.long_starts[child] - before_.long_starts[child];
    const Duration long_total(counts.long_start_ns[child] - before_.long_start_ns[child]);
    const Duration total = late * static_cast<int64_t>(calls);
    const Duration when_late = total / std::max<int64_t>(static_cast<int64_t>(long_starts), 1);
    const bool is_long = 2 * long_total >= total && when_late >= kLong;
    interval[child].us = wire::to_microseconds(std::max(late, stream.of[child]));
    if (stream.of[child] >= 2 * late + std::max(stream.noise, kLong)) {
      interval[child].cause = Reason::kPath;
    } else if (is_long && late >= std::max(start.noise, step / 10)) {
      interval[child].cause = 2 * pause.of[child] >= late ? Reason::kCompute : Reason::kPath;
    }
  }
  return interval;
}

wire::Lateness StragglerDetector::lateness_of(uint16_t child, const wire::Lateness& whole) const {
  wire::Lateness own = child < lateness_.size() ? lateness_[child] : wire::Lateness{};
  // The latest child explains `most_us_` of the aggregator's lateness. All children share the rest.
  const uint32_t shared_us = whole.us - std::min(whole.us, most_us_);
  own.us += shared_us;
  if (own.cause == Reason::kNone && own.us > whole.us / 2) own.cause = whole.cause;
  return own;
}

}  // namespace weir::jobs
