#include "nic/protocol/membership/tree.hpp"

#include <algorithm>
#include <utility>

#include "nic/protocol/failover/sync.hpp"

namespace weir::host {
namespace {

constexpr Duration kShortestSuspicion = std::chrono::seconds(1);
constexpr Duration kLongestSuspicion = std::chrono::seconds(32);
// A channel that seems dead gets this much longer. A false alarm adds to it for a while.
constexpr Duration kGrace = std::chrono::milliseconds(100);
constexpr Duration kLongestGrace = std::chrono::seconds(2);
constexpr Duration kGraceMemory = std::chrono::seconds(30);

}  // namespace

const Channel* Tree::find_dead(Time now) {
  const auto dead =
      std::ranges::find_if(channels, [&](const Channel& each) { return each.seems_dead(now); });
  if (dead == channels.end()) {
    if (doubted_since_ != kNever) learn_patience(doubted_since_, now);
    doubted_since_ = kNever;
    return nullptr;
  }
  if (doubted_since_ == kNever) doubted_since_ = now;
  const Duration grace = kGrace + (now < learnt_until_ ? learnt_grace_ : Duration());
  return now - doubted_since_ >= grace ? &*dead : nullptr;
}

// The tree has turned out to be alive, after all this time in doubt.
void Tree::learn_patience(Time doubted_since, Time now) {
  if (now >= learnt_until_) learnt_grace_ = {};
  learnt_grace_ = std::clamp(2 * (now - doubted_since), learnt_grace_, kLongestGrace);
  learnt_until_ = now + kGraceMemory;
}

void Tree::on_stale_result(Time now) {
  const Time since = std::exchange(last_epochs_doubt_, kNever);
  if (since != kNever && now - since < kLongestGrace) learn_patience(since, now);
}

void Tree::close_channels() {
  channels.clear();
  if (doubted_since_ != kNever) last_epochs_doubt_ = std::exchange(doubted_since_, kNever);
}

void Tree::suspect(Time now) {
  ++suspicions_;
  if (now - suspect_until_ > kLongestSuspicion) suspicion_ = {};
  suspicion_ = std::clamp(2 * suspicion_, kShortestSuspicion, kLongestSuspicion);
  suspect_until_ = now + suspicion_;
}

void Tree::lose(const wire::Failure& failure, Time now) {
  if (!loss_) loss_ = failure;
  close_channels();
  membership.abort({failure.cause, failure.reason, true}, now);
}

void Tree::enqueue(Operation& operation, uint32_t first_chunk, uint32_t end_chunk, uint32_t epoch,
                   Time now) {
  const uint16_t lanes = membership.admit().lanes;
  while (channels.size() < lanes)
    channels.emplace_back(membership.place(channels.size()), membership.admit(), epoch);
  const uint64_t count = end_chunk - first_chunk;
  const auto boundary = [&](uint64_t lane) {
    return first_chunk + static_cast<uint32_t>((count * lane + lanes - 1) / lanes);
  };
  for (uint16_t lane = 0; lane < lanes; ++lane) {
    channels[lane].enqueue(operation, boundary(lane), boundary(lane + 1), now);
  }
}

void Tree::on_result(const wire::Header& header, bool marked, Duration round_trip,
                     std::optional<Time> call_start, Time now) {
  const uint8_t flags = header.preamble.flags;
  Reading reading{.round_trip = round_trip,
                  .bytes = header.call.chunk_bytes,
                  .is_marked = marked || (flags & wire::kCongested) != 0,
                  .was_lost = (flags & wire::kResent) != 0,
                  .hop = header.telemetry};
  if (call_start) {
    const Time since = std::max(std::exchange(last_result_at_, now), *call_start);
    if ((flags & wire::kMoot) != 0) return;  // It had no payload to carry.
    reading.wait = std::max(now - since, Duration());
    gauge_.take(reading);
  }
  signals_.take(reading);
}

int32_t Tree::vote(Balance balance, Time now) {
  const Gauge gauge = std::exchange(gauge_, {});
  if (!is_usable(now)) return kUnusable;
  if (balance == Balance::kStatic) return 0;
  return balance == Balance::kStall ? gauge.vote_by_stalls() : gauge.vote_by_telemetry();
}

}  // namespace weir::host
