// A rank's side of one lane of one tree, in one epoch. It builds the packets that go to the lane,
// and hands those that come back to its parts.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/weir/control.hpp"
#include "nic/protocol/link.hpp"
#include "nic/protocol/reliability/ack_tracker.hpp"
#include "nic/protocol/reliability/direct_requests.hpp"
#include "nic/protocol/reliability/liveness.hpp"
#include "nic/protocol/reliability/loss_recovery.hpp"
#include "nic/protocol/reliability/send_window.hpp"

namespace weir::host {

class Channel {
 public:
  struct Place {
    wire::Endpoint aggregator;  // Its lane 0.
    uint8_t lane = 0;
    uint16_t rank = 0;
    uint16_t world = 0;
    uint32_t max_in_flight = 0;
  };

  struct Outcome {
    bool is_result = false;    // The packet was the result of a chunk in flight.
    bool is_progress = false;  // The result is a caller's, and the rank did not hold it before.
    bool may_end_call = false;
    Duration round_trip{};  // 0 unless the result waited for no other rank.
  };

  Channel(Place place, const wire::Admit& admit, wire::Epoch epoch);

  // While the channel is in use, the transfer must live until it has no pending result. One with a
  // replay log must live until forget_done().
  void enqueue(Transfer& transfer, uint32_t first_chunk, uint32_t end_chunk, Time now);
  void forget_done() { window_.forget_done(); }
  // Until the first result, polls ask the lane to tell the other ranks of this epoch.
  void announce_epoch() { announces_epoch_ = true; }

  // For a packet of its own key, lane and epoch.
  Outcome receive(const wire::Header& header, wire::Bytes body, Time now);
  // Sends all that is due, and returns when more may be.
  Time transmit(Link& link, Time now);
  // Asks the root whether its ring has moved on, or a call has started without this rank.
  bool probe(Link& link);

  // Whether it waits for a sync, or for a chunk of this call or an earlier one.
  bool is_waiting_for(uint32_t call_number) const;
  // Nothing gets through, and not because some rank is late.
  bool seems_dead(Time now) const {
    return liveness_.seems_dead(recovery_.round_trip.expected(), now);
  }
  Symptom symptom() const { return {liveness_.stall(), place_.aggregator, place_.lane}; }

 private:
  static constexpr uint32_t kBurst = 32;

  struct Range {
    Transfer* transfer;
    uint32_t next;
    uint32_t end;
  };

  bool has_work() const { return !window_.is_empty() || !queue_.empty(); }
  Time timeout_at() const { return recovery_.idle_since() + liveness_.limit(recovery_.timeout()); }

  Outcome on_result(const wire::Header& header, wire::Bytes payload, Time now);
  void on_signal(const wire::Header& header, wire::Bytes body, Time now);

  // These return false when the link is full.
  bool send_new(Link& link, Time now);
  bool poll(Link& link, Time now);
  bool send_signal(Link& link, const wire::Header& header, wire::Bytes body) const;
  Packet make_packet(uint32_t sequence, uint32_t place_in_burst, wire::Flags flags, Time now);

  Place place_;
  wire::Endpoint lane_;
  bool may_probe_;
  wire::Header template_;
  size_t head_bytes_;             // A header and an absent bitmap.
  std::vector<std::byte> heads_;  // For one burst.
  std::deque<Range> queue_;       // The chunks that are not sent yet.
  bool announces_epoch_ = false;
  // The idle time before one call, from which the lane tells slow compute from a slow path.
  uint32_t idle_before_call_ = 0;
  uint32_t idle_us_ = 0;

  SendWindow window_;
  LossRecovery recovery_;
  Liveness liveness_;
  std::optional<AckTracker> acks_;
  DirectRequests direct_;
};

}  // namespace weir::host
