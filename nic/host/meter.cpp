#include "nic/host/meter.hpp"

#include <algorithm>
#include <utility>

namespace weir::host::shm {
namespace {

constexpr Duration kRatingInterval = std::chrono::milliseconds(100);
constexpr uint64_t kLargeCallBytes = uint64_t{1} << 20;
constexpr double kFading = 7.0 / 8;

}  // namespace

Meter::Meter(const Hosts& hosts) : hosts_(hosts), reading_{.own = {.rank = hosts.rank()}} {
  for (auto* totals : {&counts_.start_ns, &counts_.stream_ns, &counts_.idle_ns,
                       &counts_.long_starts, &counts_.long_start_ns}) {
    totals->resize(hosts.members());
  }
}

void Meter::on_start(const Region& region, uint64_t piece, Time now) {
  if (calls_under_way_++ == 0) started_at_ = now;
  const auto made_at_ns = [&](uint16_t member) {
    return static_cast<uint64_t>(
        region.post(member, piece).made_at_ns.load(std::memory_order_relaxed));
  };
  uint64_t first_ns = UINT64_MAX;
  for (uint16_t member = 0; member < hosts_.members(); ++member) {
    first_ns = std::min(first_ns, made_at_ns(member));
  }
  for (uint16_t member = 0; member < hosts_.members(); ++member) {
    // The bound is for nonsense, which must not overflow the detector's sums.
    const uint64_t late_ns = std::min(made_at_ns(member) - first_ns, uint64_t{1} << 42);
    // Shared memory has no slow path, so a late member has always paused for that much longer.
    counts_.start_ns[member] += late_ns;
    counts_.idle_ns[member] += late_ns;
    if (Duration(late_ns) < aggregate::StragglerSampler::kLong) continue;
    ++counts_.long_starts[member];
    counts_.long_start_ns[member] += late_ns;
  }
  ++counts_.starts;
  if (now - counts_.at >= kRatingInterval) rate_members(now);
}

void Meter::rate_members(Time now) {
  counts_.at = now;
  detector_.sample(counts_);
  reading_.latest = {};
  for (uint16_t member = 0; member < hosts_.members(); ++member) {
    wire::Lateness lateness = detector_.lateness_of(member, {});
    lateness.rank = hosts_.rank_of(member);
    if (member == hosts_.member()) reading_.own = lateness;
    if (is_worse(lateness, reading_.latest)) reading_.latest = lateness;
  }
}

void Meter::on_end(uint64_t bytes, Time now) {
  --calls_under_way_;
  reading_.bytes += bytes;
  const std::chrono::duration<double> span = now - std::exchange(started_at_, now);
  if (bytes < kLargeCallBytes || span.count() <= 0) return;
  bytes_ = kFading * bytes_ + static_cast<double>(bytes);
  seconds_ = kFading * seconds_ + span.count();
  reading_.bytes_per_second = bytes_ / seconds_;
}

}  // namespace weir::host::shm
