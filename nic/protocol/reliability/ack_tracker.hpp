// ACKs, with which a rank that is ahead of the others can keep sending.
#pragma once

#include <cstdint>

#include "nic/protocol/reliability/send_window.hpp"

namespace weir::host {

// A chunk that waits in a slot loads no link, so an ACK takes it out of the congestion window.
class AckTracker {
 public:
  explicit AckTracker(uint32_t first_sequence)
      : acked_end_(first_sequence), polled_end_(first_sequence) {}

  // For a packet with the chunks from `first` to before `end`. `is_last` is whether it fills the
  // window.
  static bool should_request(uint32_t first, uint32_t end, bool is_last) {
    return -first % kChunksPerAck < end - first || is_last;
  }

  // Whether a full window may lack room even after its regular ACKs.
  static bool may_stall(const SendWindow& window) {
    return window.congestion.size() < kChunksPerAck * 3 / 2;
  }

  void on_ack(SendWindow& window, uint32_t first, uint32_t end, bool is_congested, Time now) {
    if (wire::precedes(acked_end_, first)) {
      // There is a hole before the range, so walk back until a chunk that has had its ACK.
      while (window.on_ack(end - 1, is_congested, now) && wire::precedes(first, end - 1)) --end;
      return;
    }
    for (; wire::precedes(acked_end_, end); ++acked_end_)
      window.on_ack(acked_end_, is_congested, now);
  }

  void on_result(const SendWindow& window) {
    if (wire::precedes(acked_end_, window.oldest())) acked_end_ = window.oldest();
  }

  // An answer to a poll of all chunks that lists none as missing acknowledges them all.
  void on_full_poll(const SendWindow& window) { polled_end_ = window.next(); }
  void on_nothing_missing(SendWindow& window, Time now) {
    on_ack(window, acked_end_, polled_end_, false, now);
  }

 private:
  static constexpr uint32_t kChunksPerAck = 8;

  uint32_t acked_end_;  // Every chunk before it has reached a slot.
  uint32_t polled_end_;
};

}  // namespace weir::host
