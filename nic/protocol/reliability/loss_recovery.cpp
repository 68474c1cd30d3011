#include "nic/protocol/reliability/loss_recovery.hpp"

namespace weir::host {
namespace {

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
  if (completions - completions_seen_ <= window.oldest() + 2 * window.span() - completions_seen_) {
    completions_seen_ = completions;
  }
}

void LossRecovery::on_result(uint32_t sequence, Time now) {
  if (!wire::precedes(sequence, results_end_)) results_end_ = sequence + 1;
  idle_since_ = now;
  backoff_ = 0;
  has_new_results_ = true;
}

bool LossRecovery::on_nack(SendWindow& window, uint32_t base, const wire::Nack& nack, Time now) {
  const bool answers_poll = nack.poll_sent_at != 0;
  const Time polled_at = from_stamp(nack.poll_sent_at);
  if (answers_poll && (polled_at > now || polled_at < Time())) return false;

  uint32_t budget = window.congestion.size();
  nack.missing.for_each([&](uint32_t distance) {
    if (budget == 0 || !window.is_in_flight(base + distance)) return;
    Flight& flight = window.at(base + distance);
    // Ignore a NACK that predates our last retransmission of this chunk.
    const bool is_stale = answers_poll ? flight.sent_at > polled_at : flight.was_retransmitted;
    if (flight.is_lost || is_stale) return;
    mark_lost(flight);
    --budget;
    window.congestion.on_losses(1, now);
  });
  if (!answers_poll) return false;

  round_trip.sample(now - polled_at);
  // Poll again for results that were in flight, but only once a round trip. Otherwise a path that
  // duplicates packets would multiply the polls without end.
  if (nack.results_in_flight != 0 && polled_at >= polled_again_at_) must_poll_again_ = true;
  return true;
}

wire::Poll LossRecovery::make_poll(const SendWindow& window, Time now) const {
  wire::Poll poll{.sent_at = to_stamp(now)};
  const uint32_t oldest = window.oldest();
  uint32_t end = has_timed_out_ || must_poll_again_ ? window.next() : results_end_;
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
