// The chunks that a rank has in flight to one lane, and how many more it may send.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "dataplane/base/time.hpp"
#include "nic/protocol/call/transfer.hpp"
#include "nic/protocol/reliability/congestion_window.hpp"

namespace weir::host {

// Consecutive chunks of one call on one lane, which take consecutive sequence numbers.
struct Range : Chunks {
  uint32_t first_sequence = 0;
  uint32_t pending = 0;  // Its chunks that have no result.

  uint32_t end_sequence() const { return first_sequence + count; }
  wire::Call call_at(uint32_t sequence) const {
    wire::Call call = transfer->call();
    call.chunk = first_chunk + (sequence - first_sequence);
    return call;
  }
};

// One chunk, from its first transmission until its result.
struct Flight {
  Range* range = nullptr;
  Time sent_at;
  // A result from this sequence number on was caused after our last packet about this chunk. Its
  // arrival shows that this chunk's result is overdue.
  uint32_t overdue_from = 0;
  bool is_direct : 1 = false;
  bool is_acked : 1 = false;  // It has reached a slot, and so loads no link.
  bool is_done : 1 = false;
  bool is_lost : 1 = false;  // It is to be retransmitted.
  bool was_retransmitted : 1 = false;
  bool was_polled : 1 = false;
};

//   ... all ranks hold these | this rank holds these | in flight or done | not sent yet ...
//                         released                 oldest               next
class SendWindow {
 public:
  SendWindow(const wire::TreeParams& params, CongestionWindow::Limits limits)
      : congestion({limits.queued, std::min(limits.most, params.window), limits.queued_if_slow},
                   params.lanes),
        span_(params.window),
        allowed_(span_),
        flights_(span_),
        oldest_(params.first_sequence),
        next_(oldest_),
        released_(oldest_) {}

  Flight& at(uint32_t sequence) { return flights_[sequence & (span_ - 1)]; }
  const Flight& at(uint32_t sequence) const { return flights_[sequence & (span_ - 1)]; }
  uint32_t span() const { return span_; }
  uint32_t released() const { return released_; }
  uint32_t oldest() const { return oldest_; }
  uint32_t next() const { return next_; }
  uint32_t unacked() const { return unacked_; }
  bool is_empty() const { return oldest_ == next_; }
  bool is_in_flight(uint32_t sequence) const {
    return sequence - oldest_ < next_ - oldest_ && !at(sequence).is_done;
  }

  // The limits are the congestion window, the lane's window, and the end of the lanes' rings.
  uint32_t room() const {
    const uint32_t size = congestion.size_at(oldest_);
    return std::min({size - std::min(size, unacked_),
                     allowed_ - std::min(allowed_, next_ - oldest_),
                     2 * span_ - (next_ - released_)});
  }

  // How many of the `queued` chunks to send now. A train costs about as much as a packet, so the
  // rest of one waits while enough results are on their way to make room for it.
  uint32_t sendable(uint32_t queued, uint32_t train) const {
    const uint32_t most = room();
    if (queued <= most) return queued;
    const uint32_t unit = std::clamp(std::min(congestion.size(), allowed_) / 3, 1U, train);
    const uint32_t whole = most - most % unit;
    return unacked_ + whole >= 2 * unit ? whole : most;
  }

  // The caller has filled in that many flights from next().
  void on_sent(uint32_t count) {
    next_ += count;
    unacked_ += count;
  }

  // False unless the chunk was in flight, with no ACK so far.
  bool on_ack(uint32_t sequence, bool is_congested, Time now) {
    if (!is_in_flight(sequence) || at(sequence).is_acked) return false;
    at(sequence).is_acked = true;
    --unacked_;
    congestion.on_results(1, is_congested, now);
    return true;
  }

  // The caller has marked some flights as done, of which so many had no ACK.
  void on_results(uint32_t unacked) {
    unacked_ -= unacked;
    while (oldest_ != next_ && at(oldest_).is_done) ++oldest_;
  }

  // Takes the root's release watermark, and says whether that is news. All ranks hold the results
  // before it.
  bool on_released(uint32_t end) {
    if (!wire::precedes(released_, end)) return false;
    released_ = wire::precedes(oldest_, end) ? oldest_ : end;
    return true;
  }

  // A lane that shares its memory allows less than the tree's window, which it names with 0.
  void on_window(uint32_t window) { allowed_ = window == 0 ? span_ : std::min(window, span_); }
  // Whether such a lane keeps enough of our results to be worth a packet.
  bool holds_scarce_memory() const { return allowed_ < span_ && oldest_ - released_ >= 8; }

  CongestionWindow congestion;

 private:
  uint32_t span_;                // The tree's window.
  uint32_t allowed_;             // By the lane's last result.
  std::vector<Flight> flights_;  // By sequence number.
  uint32_t oldest_;
  uint32_t next_;
  uint32_t released_;
  uint32_t unacked_ = 0;
};

}  // namespace weir::host
