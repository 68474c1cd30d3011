#include "nic/protocol/membership/tree.hpp"

#include <algorithm>
#include <utility>

#include "nic/protocol/balance/cost.hpp"

namespace weir::host {
namespace {

constexpr Duration kShortestHoldDown = std::chrono::seconds(1);
constexpr Duration kLongestHoldDown = std::chrono::seconds(32);
// A channel that seems dead gets this much longer. A false alarm adds to it for a while.
constexpr Duration kGrace = std::chrono::milliseconds(100);
constexpr Duration kLongestGrace = std::chrono::seconds(2);
constexpr Duration kGraceMemory = std::chrono::seconds(30);

}  // namespace

const Channel* Tree::find_dead(Time now) {
  const auto dead =
      std::ranges::find_if(channels, [&](const Channel& each) { return each.seems_dead(now); });
  if (dead == channels.end()) {
    if (doubted_since_ != kNever) on_false_alarm(doubted_since_, now);
    doubted_since_ = kNever;
    return nullptr;
  }
  if (doubted_since_ == kNever) doubted_since_ = now;
  const Duration grace = kGrace + (now < extra_grace_until_ ? extra_grace_ : Duration());
  return now - doubted_since_ >= grace ? &*dead : nullptr;
}

// The tree seemed dead and was not, so wait longer the next time.
void Tree::on_false_alarm(Time doubted_since, Time now) {
  if (now >= extra_grace_until_) extra_grace_ = {};
  extra_grace_ = std::clamp(2 * (now - doubted_since), extra_grace_, kLongestGrace);
  extra_grace_until_ = now + kGraceMemory;
}

void Tree::on_stale_result(Time now) {
  const Time since = std::exchange(last_epochs_doubt_, kNever);
  if (since != kNever && now - since < kLongestGrace) on_false_alarm(since, now);
}

void Tree::close_channels() {
  channels.clear();
  if (doubted_since_ != kNever) last_epochs_doubt_ = std::exchange(doubted_since_, kNever);
}

void Tree::hold_down(Time now) {
  ++hold_downs_;
  if (now - held_down_until_ > kLongestHoldDown) hold_down_time_ = {};
  hold_down_time_ = std::clamp(2 * hold_down_time_, kShortestHoldDown, kLongestHoldDown);
  held_down_until_ = now + hold_down_time_;
}

void Tree::lose(const wire::Failure& failure, Time now) {
  if (!loss_) loss_ = failure;
  close_channels();
  membership.abort({failure.cause, failure.reason, true}, now);
}

void Tree::enqueue(Transfer& transfer, uint32_t first_chunk, uint32_t end_chunk, wire::Epoch epoch,
                   Time now) {
  const uint16_t lanes = membership.admit().params.lanes;
  while (channels.size() < lanes)
    channels.emplace_back(membership.place(channels.size()), membership.admit(), epoch);
  const uint64_t count = end_chunk - first_chunk;
  const auto boundary = [&](uint64_t lane) {
    return first_chunk + static_cast<uint32_t>((count * lane + lanes - 1) / lanes);
  };
  for (uint16_t lane = 0; lane < lanes; ++lane) {
    channels[lane].enqueue(transfer, boundary(lane), boundary(lane + 1), now);
  }
}

void Tree::on_result(const wire::Header& header, Duration round_trip,
                     std::optional<Time> call_start, Time now) {
  Reading reading{.round_trip = round_trip,
                  .bytes = header.call.chunk_bytes,
                  .is_marked = header.has(wire::kCongested),
                  .was_lost = header.has(wire::kRetransmitted),
                  .hop = header.telemetry};
  if (call_start) {
    const Time since = std::max(std::exchange(last_result_at_, now), *call_start);
    if (header.has(wire::kHeaderOnly)) return;  // Without a payload it shows no pace.
    reading.wait = std::max(now - since, Duration());
    estimator_.take(reading);
  }
  signals_.take(reading);
}

int32_t Tree::take_cost(Balance balance, Time now) {
  const PathEstimator estimator = std::exchange(estimator_, {});
  if (!is_usable(now)) return kUnusable;
  if (balance == Balance::kStatic) return 0;
  return balance == Balance::kStall ? estimator.cost_by_stalls() : estimator.cost_by_telemetry();
}

}  // namespace weir::host
