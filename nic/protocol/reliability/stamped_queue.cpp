#include "nic/protocol/reliability/stamped_queue.hpp"

#include <algorithm>
#include <utility>

#include "dataplane/wire/weir/contended.hpp"

namespace weir::host {
namespace {

constexpr uint32_t kAllowedChunks = 2;
// A job goes at the pace of its smallest window, so windows should not jump from round to round.
constexpr double kOverloadGain = 1.0 / 4;
constexpr double kLeastOverload = 1.0 / 1024;

}  // namespace

void StampedQueue::sample(const wire::Telemetry& hop, uint32_t chunk_bytes) {
  if (hop.node == 0 || (shortest_ && shortest_->latency_us <= hop.latency_us)) return;
  shortest_ = hop;
  allowed_bytes_ = kAllowedChunks * (chunk_bytes + wire::kHeaderBytes);
}

// A rank that is ahead also waits for the others. Its own round trips would make the queue look
// short, and its window would grow further. So a round trip is the delay plus the hop's latency,
// unless one took less: the delay of a job that came late includes a queue.
void StampedQueue::advance(Duration delay, Duration latest, Time now) {
  if (!shortest_ || delay == Duration::max()) return;
  round_trip_ = std::min(delay + std::chrono::microseconds(shortest_->latency_us), latest);
  if (now - began_at_ < round_trip_) return;
  mean_ += kOverloadGain * (overload() - mean_);
  is_contended_ = wire::is_contended(*shortest_);
  if (is_contended_ || mean_ < kLeastOverload) mean_ = 0;
  overloads_ += mean_;
  ++round_trips_;
  shortest_.reset();
  began_at_ = now;
}

double StampedQueue::overload() const {
  // With no standing queue, the latency is that of a switch that had to wait for its CPU.
  if (shortest_->queue_bytes <= allowed_bytes_) return 0;
  const double excess = 1 - static_cast<double>(allowed_bytes_) / shortest_->queue_bytes;
  const double waited = std::chrono::duration<double, std::micro>(shortest_->latency_us) /
                        std::max(round_trip_, Duration(1));
  return std::max(0.0, shortest_->utilisation / 255.0 + excess * std::min(waited, 1.0) - 1);
}

double StampedQueue::end_round() {
  if (round_trips_ != 0) return std::exchange(overloads_, 0) / std::exchange(round_trips_, 0);
  is_contended_ = shortest_ && wire::is_contended(*shortest_);
  return shortest_ ? mean_ : 0;
}

}  // namespace weir::host
