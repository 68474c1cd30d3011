#include "nic/protocol/reliability/loss_recovery.hpp"

#include <algorithm>

namespace weir::host {
namespace {

constexpr uint32_t kTimeoutsOfALoss = 2;
constexpr Duration kLongestGap = std::chrono::milliseconds(10);

// A stamp is never 0, which marks a NACK that no poll asked for.
uint64_t to_stamp(Time time) { return static_cast<uint64_t>(time.time_since_epoch().count()) + 1; }
Time from_stamp(uint64_t stamp) { return Time(Duration(static_cast<int64_t>(stamp - 1))); }

}  // namespace

void LossRecovery::on_timeout(Time now) {
  idle_since_ = now;
  has_timed_out_ = true;
  ++backoff_;
}

// The lane's count can be only two windows ahead of us. Any other is from a very late packet.
void LossRecovery::note_completions(const SendWindow& window, uint32_t completions) {
  const uint32_t seen = latest_.completions;
  if (completions - seen <= window.oldest() + 2 * window.span() - seen) {
    latest_.completions = completions;
  }
}

void LossRecovery::on_result(const wire::Header& header, uint32_t sequence, Time now) {
  if (!wire::precedes(sequence, latest_.results_end)) {
    latest_.results_end = sequence + 1;
  } else if (header.has(wire::kRepaired | wire::kRetransmitted)) {
    reordering_.on_repaired();
  } else if (header.type == wire::Type::kResult) {
    reordering_.on_reordered(wire::precedes(sequence, results_end()), now, round_trip.expected());
  }
  ++latest_.results;
  backoff_ = 0;
  if (last_result_at_ != kNever && !header.has(wire::kRepaired | wire::kRetransmitted))
    follow_pace(now - last_result_at_);
  idle_since_ = last_result_at_ = now;
}

// The lane may be near and answer polls at once, while results come at the pace of a slow link
// beyond it. Each gap between them would then cause polls, which take that link's time. One long
// gap only doubles the timeout, since it may be a late rank's.
void LossRecovery::follow_pace(Duration gap) {
  least_timeout_ = std::max(least_timeout_ * 15 / 16, 2 * std::min({gap, timeout(), kLongestGap}));
}

void LossRecovery::settle(Time now) {
  const Progress before = reordering_.settled();
  if (has_timed_out_) {
    reordering_.settle_at_once(latest_, now);
  } else {
    reordering_.settle(latest_, now);
  }
  has_new_results_ |= reordering_.settled().results != before.results;
  must_poll_again_ |= reordering_.settled().nacks != before.nacks;
}

Time LossRecovery::settles_at(const SendWindow& window) const {
  const Progress& settled = reordering_.settled();
  const bool has_gap = wire::precedes(window.oldest(), latest_.results_end);
  const bool may_poll =
      (has_gap && settled.results != latest_.results) || settled.nacks != latest_.nacks;
  return may_poll ? reordering_.settles_at() : kNever;
}

bool LossRecovery::on_nack(SendWindow& window, uint32_t base, const wire::Nack& nack, Time now) {
  const bool answers_poll = nack.poll_sent_at != 0;
  const Time polled_at = from_stamp(nack.poll_sent_at);
  if (answers_poll && (polled_at > now || polled_at < Time())) return false;

  // After a long silence the lane may be overloaded, and all ranks would resend at once.
  const bool is_restart = answers_poll && backoff_ > kTimeoutsOfALoss;
  uint32_t budget = std::max(1U, window.congestion.size() / (is_restart ? 4 : 1));
  nack.missing.for_each([&](uint32_t distance) {
    if (budget == 0 || !window.is_in_flight(base + distance)) return;
    Flight& flight = window.at(base + distance);
    // Ignore a NACK that predates our last transmission of this chunk, or whose poll may have
    // overtaken that.
    const bool is_stale =
        answers_poll ? flight.sent_at + reordering_.span() > polled_at : flight.was_retransmitted;
    if (flight.is_lost || is_stale) return;
    mark_lost(flight);
    --budget;
    // The chunk may only be late, so its first loss counts when its result shows a repair.
    if (flight.was_retransmitted || is_restart) {
      window.congestion.on_losses(1, now);
    } else {
      window.congestion.on_suspected_loss();
    }
  });
  if (!answers_poll) return false;

  // Poll again for results that were in flight, but only once a round trip. Otherwise a path that
  // duplicates packets would multiply the polls without end.
  if (nack.results_in_flight != 0 && polled_at >= polled_again_at_) ++latest_.nacks;
  // A late copy of an answer says nothing about the lane or the path as they are now.
  if (polled_at <= answered_poll_at_) return false;
  answered_poll_at_ = polled_at;
  if (may_time(polled_at)) round_trip.sample(now - polled_at);
  return true;
}

wire::Poll LossRecovery::make_poll(const SendWindow& window, Time now) const {
  wire::Poll poll{.sent_at = to_stamp(now)};
  const uint32_t oldest = window.oldest();
  uint32_t end = has_timed_out_ || must_poll_again_ ? window.next() : results_end();
  if (wire::precedes(oldest + wire::ChunkSet::kReach, end)) end = oldest + wire::ChunkSet::kReach;
  for (uint32_t sequence = oldest; wire::precedes(sequence, end); ++sequence) {
    const Flight& flight = window.at(sequence);
    if (flight.is_done || flight.is_direct) continue;
    if (has_timed_out_ || is_overdue(flight) || (must_poll_again_ && flight.was_polled)) {
      poll.chunks.insert(sequence - oldest);
    }
  }
  return poll;
}

void LossRecovery::on_poll_sent(SendWindow& window, const wire::Poll& poll, Time now) {
  if (must_poll_again_) polled_again_at_ = now;
  poll.chunks.for_each([&](uint32_t distance) {
    Flight& flight = window.at(window.oldest() + distance);
    flight.overdue_from = window.next();
    flight.was_polled = true;
  });
}

}  // namespace weir::host
