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

bool Tree::is_dead(Time now) {
  if (!channels.seem_dead()) {
    if (doubted_since_ != kNever) on_false_alarm(doubted_since_, now);
    doubted_since_ = kNever;
    return false;
  }
  if (doubted_since_ == kNever) doubted_since_ = now;
  const Duration grace = kGrace + (now < extra_grace_until_ ? extra_grace_ : Duration());
  return now - doubted_since_ >= grace;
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
  channels.close();
  pace.on_close();
  has_lost_chunks_ = false;
  if (doubted_since_ != kNever) last_epochs_doubt_ = std::exchange(doubted_since_, kNever);
}

void Tree::hold_down(Time now) {
  ++hold_downs_;
  if (now - held_down_until_ > kLongestHoldDown) hold_down_time_ = {};
  hold_down_time_ = std::clamp(2 * hold_down_time_, kShortestHoldDown, kLongestHoldDown);
  held_down_until_ = now + hold_down_time_;
}

void Tree::lose(const wire::Failure& failure, Time now) {
  // A switch that refuses a rejoin is back, so why it was lost no longer holds.
  if (!loss_ || failure.cause == wire::Cause::kRefused) loss_ = failure;
  const bool loses_chunks = has_lost_chunks_ || channels.is_busy();
  close_channels();
  has_lost_chunks_ = loses_chunks;
  membership.abort({failure.cause, failure.reason, true}, now);
}

void Tree::enqueue(const Chunks& chunks, wire::Epoch epoch, Time now) {
  if (!channels.is_open()) channels.open(membership, epoch);
  if (!chunks.transfer->is_sync()) pace.on_enqueue(chunks.count, now);
  channels.enqueue(chunks, now);
}

void Tree::on_results(const Report::Run& run, std::optional<Time> call_start) {
  Reading reading{.results = run.results,
                  .round_trip = run.round_trip,
                  .bytes = run.call.chunk_bytes,
                  .is_marked = (run.flags & wire::kCongested) != 0,
                  .was_lost = (run.flags & wire::kRetransmitted) != 0,
                  .hop = run.hop};
  if (run.is_progress && !run.call.is_round() && !wire::is_opening_call(run.call.number)) {
    bytes_ += std::min(uint64_t{run.results} * run.call.chunk_bytes,
                       payload_bytes(run.call) * run.results);
  }
  lane_window_ = run.window;
  pace.on_round_trip(run.elapsed);
  if (run.call.kind != wire::CallKind::kSync) pace.on_results(run.results, call_start, run.at);
  if (call_start) {
    const Time since = std::max({last_result_at_, *call_start, pace.busy_since()});
    last_result_at_ = std::max(last_result_at_, run.at);
    if ((run.flags & wire::kHeaderOnly) != 0) return;  // Without a payload they show no pace.
    reading.wait = std::max(run.at - since, Duration());
    // Zeros count in what the user sees, but a tree is no faster for having carried them.
    if ((run.flags & wire::kZeros) == 0) {
      if (!is_rank_tree()) estimator_.take(reading);
      pace.take(reading);
    }
  }
  signals_.take(reading);
}

int32_t Tree::take_cost(Balance balance, Time now) {
  const PathEstimator estimator = std::exchange(estimator_, {});
  if (!is_usable(now) || membership.role() != Role::kSwitch) return kUnusable;
  if (balance == Balance::kStatic) return 0;
  return balance == Balance::kStall ? estimator.cost_by_stalls() : estimator.cost_by_telemetry();
}

}  // namespace weir::host
