// Decides which chunks a rank polls for, and which it retransmits.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/weir/reorder_window.hpp"
#include "nic/protocol/reliability/round_trip.hpp"
#include "nic/protocol/reliability/send_window.hpp"

namespace weir::host {

// A timeout, or a result that stays overtaken for the reorder window, causes only a poll. A chunk
// is retransmitted once a NACK says that the lane lacks it, so one rank's loss costs the others
// almost nothing.
class LossRecovery {
 public:
  LossRecovery(uint32_t first_sequence, Duration crowd)
      : round_trip(crowd), latest_{first_sequence, first_sequence}, reordering_(latest_) {}

  // The timer.
  Time idle_since() const { return idle_since_; }
  Duration timeout() const { return std::max(round_trip.timeout(backoff_), least_timeout_); }
  void restart_timer(Time now) {
    idle_since_ = now;
    last_result_at_ = kNever;
  }
  void reset_backoff() { backoff_ = 0; }
  void on_timeout(Time now);
  bool has_timed_out() const { return has_timed_out_; }
  // A timer that is long overdue shows a pause of this thread, which is no part of a round trip.
  void note_pause(Time due, Time now) {
    if (now - due > std::chrono::milliseconds(100)) resumed_at_ = now;
  }
  bool may_time(Time sent_at) const { return sent_at >= resumed_at_; }

  // What arrives.
  void note_completions(const SendWindow& window, uint32_t completions);
  // Takes the header of a run of results, and the sequence number of its last.
  void on_result(const wire::Header& header, uint32_t sequence, Time now);
  // True if the NACK answers a later poll than any other has.
  bool on_nack(SendWindow& window, uint32_t base, const wire::Nack& nack, Time now);

  // Retransmissions.
  void mark_lost(Flight& flight) { flight.is_lost = has_losses_ = true; }
  // `send` takes a sequence number. Both return false when the link is full.
  template <typename Send>
  bool retransmit(SendWindow& window, Time now, Send send);

  // Polls. What has arrived counts for them only once it has settled.
  Duration reorder_window() const { return reordering_.span(); }
  void settle(Time now);
  Time settles_at(const SendWindow& window) const;
  bool has_new_results() const { return has_new_results_; }
  bool is_overdue(const Flight& flight) const {
    return wire::precedes(flight.overdue_from, results_end());
  }
  uint32_t results_end() const { return reordering_.settled().results_end; }
  uint32_t completions_seen() const { return reordering_.settled().completions; }
  bool may_need_poll() const { return has_timed_out_ || has_new_results_ || must_poll_again_; }
  // Its chunks count from the window's oldest, and may be none.
  wire::Poll make_poll(const SendWindow& window, Time now) const;
  void on_poll_sent(SendWindow& window, const wire::Poll& poll, Time now);
  void end_polling() { has_timed_out_ = has_new_results_ = must_poll_again_ = false; }

  RoundTrip round_trip;

 private:
  struct Progress {
    uint32_t results_end = 0;  // One past the highest sequence number with a result.
    uint32_t completions = 0;
    uint32_t results = 0;  // Runs of them.
    uint32_t nacks = 0;    // Those that said that results were in flight.
  };

  void follow_pace(Duration gap);

  Progress latest_;
  wire::ReorderWindow<Progress> reordering_;
  uint32_t backoff_ = 0;  // Timeouts in a row.
  Time idle_since_;
  Time last_result_at_ = kNever;  // Unless the channel has been idle since.
  Duration least_timeout_{};
  Time polled_again_at_;
  Time resumed_at_;
  Time answered_poll_at_;  // When the latest poll that has had an answer left.
  bool has_timed_out_ = false;
  bool has_new_results_ = false;
  bool must_poll_again_ = false;
  bool has_losses_ = false;
};

template <typename Send>
bool LossRecovery::retransmit(SendWindow& window, Time now, Send send) {
  if (!has_losses_) return true;
  for (uint32_t sequence = window.oldest(); sequence != window.next(); ++sequence) {
    Flight& flight = window.at(sequence);
    if (flight.is_done || !flight.is_lost) continue;
    if (!send(sequence)) return false;
    flight.is_lost = false;
    flight.was_retransmitted = true;
    flight.sent_at = now;
    flight.overdue_from = window.next();
  }
  has_losses_ = false;
  return true;
}

}  // namespace weir::host
