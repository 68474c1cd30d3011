// The chunks that a rank has in flight to one lane, and how many more it may send.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "dataplane/base/time.hpp"
#include "nic/protocol/call/transfer.hpp"
#include "nic/protocol/reliability/congestion_window.hpp"

namespace weir::host {

// One chunk, from its first transmission until its result.
struct Flight {
  Transfer* transfer = nullptr;
  uint32_t chunk = 0;
  // A result from this sequence number on was caused after our last packet about this chunk. Its
  // arrival shows that this chunk's result is overdue.
  uint32_t overdue_from = 0;
  Time sent_at;
  bool is_logged = false;  // In its transfer's replay log.
  bool is_direct = false;
  bool is_acked = false;  // It has reached a slot, and so loads no link.
  bool is_done = false;
  bool is_lost = false;  // It is to be retransmitted.
  bool was_retransmitted = false;
  bool was_polled = false;

  wire::Call call() const {
    wire::Call own = transfer->call();
    own.chunk = chunk;
    return own;
  }
};

//   ... all ranks hold these | this rank holds these | in flight or done | not sent yet ...
//                         released                 oldest               next
class SendWindow {
 public:
  SendWindow(const wire::TreeParams& params, uint32_t max_in_flight)
      : congestion(std::min(max_in_flight, params.window)),
        span_(params.window),
        flights_(size_t{2} * span_),
        oldest_(params.first_sequence),
        next_(oldest_),
        released_(oldest_),
        logged_(oldest_) {}

  Flight& at(uint32_t sequence) { return flights_[sequence & (2 * span_ - 1)]; }
  const Flight& at(uint32_t sequence) const { return flights_[sequence & (2 * span_ - 1)]; }
  uint32_t span() const { return span_; }
  uint32_t oldest() const { return oldest_; }
  uint32_t next() const { return next_; }
  bool is_empty() const { return oldest_ == next_; }
  bool is_in_flight(uint32_t sequence) const {
    return sequence - oldest_ < next_ - oldest_ && !at(sequence).is_done;
  }

  // The limits are the congestion window, the protocol's window, and the end of the lanes' rings.
  uint32_t room() const {
    return std::min({congestion.size() - std::min(congestion.size(), unacked_),
                     span_ - (next_ - oldest_), 2 * span_ - (next_ - released_)});
  }

  // The caller has filled in that many flights from next().
  void on_sent(uint32_t count) {
    next_ += count;
    unacked_ += count;
  }

  // False unless the chunk was in flight, with no ACK so far.
  bool on_ack(uint32_t sequence, bool is_congested) {
    if (!is_in_flight(sequence) || at(sequence).is_acked) return false;
    at(sequence).is_acked = true;
    --unacked_;
    congestion.on_result(is_congested);
    return true;
  }

  void on_result(Flight& flight) {
    flight.is_done = true;
    if (!flight.is_acked) --unacked_;
    while (oldest_ != next_ && at(oldest_).is_done) ++oldest_;
  }

  // Takes the root's release watermark, and says whether that is news. All ranks hold the results
  // before it, so a later epoch need not carry their payloads.
  bool on_released(uint32_t end) {
    if (!wire::precedes(released_, end)) return false;
    released_ = wire::precedes(oldest_, end) ? oldest_ : end;
    for (; logged_ != oldest_ && wire::precedes(logged_, end); ++logged_) {
      const Flight& done = at(logged_);
      if (done.is_logged) done.transfer->replay.on_held_by_all(done.chunk);
    }
    return true;
  }
  // With nothing in flight: the transfers of the finished chunks may now be destroyed.
  void forget_done() { logged_ = oldest_; }

  CongestionWindow congestion;

 private:
  uint32_t span_;                // The tree's window.
  std::vector<Flight> flights_;  // By sequence number.
  uint32_t oldest_;
  uint32_t next_;
  uint32_t released_;
  uint32_t logged_;  // The replay logs know that all ranks hold the results before this.
  uint32_t unacked_ = 0;
};

}  // namespace weir::host
