#include "nic/protocol/balance/signals.hpp"

namespace weir::host {
namespace {

// At this count all sums are halved.
constexpr uint64_t kMostResults = 256;
// A stall is longer than this many usual waits, which is more than a burst of results takes.
constexpr uint64_t kWaitsInAStall = 64;

}  // namespace

void Signals::take(const Reading& reading) {
  if (results_ >= kMostResults) fade();
  const uint64_t count = reading.results;
  results_ += count;
  if (reading.is_marked) marked_ += count;
  if (reading.round_trip > Duration()) {
    timed_ += count;
    round_trip_ns_ += count * reading.round_trip.count();
  }
  const auto wait_ns = static_cast<uint64_t>(reading.wait.value_or(Duration()).count());
  if (reading.was_lost) {
    stalls_ += count;
  } else if (wait_ns != 0 && is_stall(wait_ns / count)) {
    ++stalls_;
  }
  if (reading.wait) {
    waits_ += count;
    wait_ns_ += wait_ns;
    bytes_ += count * reading.bytes;
  }
  take(reading.hop, count);
}

bool Signals::is_stall(uint64_t wait_ns) const {
  return waits_ >= kWaitsInAStall && wait_ns * waits_ > kWaitsInAStall * wait_ns_ &&
         wait_ns * timed_ >= round_trip_ns_;
}

// Boyer and Moore's majority vote, weighted by delay.
void Signals::take(const wire::Telemetry& stamp, uint64_t count) {
  const uint64_t weight = count * (stamp.latency_us + 1U);
  if (stamp.node == hop_.node && stamp.port == hop_.port) {
    hop_.lead += weight;
  } else if (weight <= hop_.lead) {
    hop_.lead -= weight;
    return;
  } else {
    hop_ = {stamp.node, stamp.port, weight - hop_.lead};
  }
  hop_.stamps += count;
  hop_.queue_bytes += count * stamp.queue_bytes;
  hop_.latency_us += count * stamp.latency_us;
  hop_.utilisation += count * stamp.utilisation;
}

void Signals::fade() {
  // A count is rounded up and its sums follow it, so a mean stays as it is until there is news.
  const auto halve = [](uint64_t& count, auto&... sums) {
    if (count < 2) return;
    const uint64_t kept = (count + 1) / 2;
    ((sums = sums * kept / count), ...);
    count = kept;
  };
  halve(results_, marked_, hop_.lead);
  halve(timed_, round_trip_ns_);
  halve(waits_, wait_ns_, bytes_);
  halve(hop_.stamps, hop_.queue_bytes, hop_.latency_us, hop_.utilisation);
}

Signals::Bottleneck Signals::bottleneck() const {
  return {hop_.node, hop_.port, mean(hop_.queue_bytes, hop_.stamps),
          mean(hop_.latency_us, hop_.stamps) / 1e6, mean(hop_.utilisation, hop_.stamps) / 255};
}

}  // namespace weir::host
