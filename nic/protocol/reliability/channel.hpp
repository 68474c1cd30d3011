// A rank's side of one lane of one tree, in one epoch. It builds the packets that go to the lane,
// and hands those that come back to its parts.
#pragma once

#include <cstdint>
#include <deque>
#include <limits>
#include <optional>
#include <vector>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/weir/control.hpp"
#include "nic/protocol/link.hpp"
#include "nic/protocol/reliability/ack_tracker.hpp"
#include "nic/protocol/reliability/burst.hpp"
#include "nic/protocol/reliability/direct_requests.hpp"
#include "nic/protocol/reliability/idle_probes.hpp"
#include "nic/protocol/reliability/liveness.hpp"
#include "nic/protocol/reliability/loss_recovery.hpp"
#include "nic/protocol/reliability/pacer.hpp"
#include "nic/protocol/reliability/release_log.hpp"
#include "nic/protocol/reliability/report.hpp"
#include "nic/protocol/reliability/send_window.hpp"

namespace weir::host {

class Channel {
 public:
  struct Place {
    wire::Endpoint aggregator;  // Its lane 0.
    uint8_t lane = 0;
    uint16_t rank = 0;
    uint16_t world = 0;
    CongestionWindow::Limits limits;
    uint32_t train_bytes = 0;
    bool is_rank_tree = false;
  };

  // How far a channel has come: a call's stripe, plus the part of its chunks that has been sent.
  using Position = double;
  static constexpr Position kAnywhere = std::numeric_limits<Position>::infinity();

  // The report must outlive it.
  Channel(SetId set, Place place, const wire::Admit& admit, wire::Epoch epoch, Report& report);

  SetId set() const { return set_; }
  uint64_t key() const { return template_.key; }
  uint8_t lane() const { return place_.lane; }
  wire::Epoch epoch() const { return template_.epoch; }

  // The transfer must live until the range's completion is reported, or until close().
  void enqueue(const Chunks& chunks, Time now);
  // Until the first result, polls ask the lane to tell the other ranks of this epoch.
  void announce_epoch() { announces_epoch_ = true; }
  // Asks the root whether its ring has moved on, or a call has started without this rank.
  void request_probe() { must_probe_ = true; }
  // Leaves in the transfers' logs what a later epoch needs to know.
  void close();

  struct Result {
    wire::Bytes payload;
    bool is_left_out = false;  // Any payload that is due is zeros.
  };

  // Both take packets of its own key, lane and epoch. `header` names the run's first chunk, and has
  // the lane's state from its last.
  void on_results(const wire::Header& header, std::span<const Result> run, Time now);
  void on_signal(const wire::Header& header, wire::Bytes body, Time now);
  bool is_rank_tree() const { return place_.is_rank_tree; }
  // Where its window will stop it, or the end of its segment.
  Position reach() const;
  bool holds_parts() const { return acks_.has_value(); }
  // That of its next chunk, if a call's.
  Position position() const;
  // Sends all that is due, and returns when more may be. New chunks go at most half a window beyond
  // the horizon, or a sixth if it holds parts.
  Time transmit(Link& link, Time now, Position horizon = kAnywhere);
  // How long results may lie unread at no cost. While the window is full, queues on the path keep
  // the links busy. The end of a call has no slack.
  Duration slack() const;

  // Whether it waits for a sync, or for a chunk of this call or an earlier one.
  bool is_waiting_for(uint32_t call_number) const;
  Symptom symptom() const {
    return {liveness_.stall(recovery_.round_trip.is_inflated()), place_.aggregator, place_.lane};
  }

 private:
  // What a run brought.
  struct Tally {
    uint32_t results = 0;
    uint32_t zeros = 0;
    uint32_t unacked = 0;
    uint32_t retransmitted = 0;
    uint32_t fresh = 0;  // The rank did not hold these.
    uint32_t last_sequence = 0;
  };

  Time timeout_at() const;
  uint32_t beyond_horizon() const;
  uint32_t sendable_within(Position horizon, uint32_t most) const;

  Tally store_results(Range& range, const wire::Header& header, std::span<const Result> run);
  void complete(const Range& range, wire::Flags flags);
  void report_doubt(Time now);
  void respond(Link& link);

  // These return false when the link is full.
  bool send_new(Link& link, Position horizon, Time now);
  bool poll(Link& link, Time now);
  bool probe(Link& link);
  bool send_signal(Link& link, const wire::Header& header, wire::Bytes body) const;

  // Returns how many of the chunks found room in the burst.
  uint32_t add_to_burst(const Range& range, uint32_t sequence, uint32_t count, Time now);
  void request_acks(size_t first_packet, bool fills_window);
  void on_sent(uint32_t count, Time now);

  Report& report_;
  SetId set_;
  Place place_;
  wire::Endpoint lane_;
  bool may_probe_;
  wire::Header template_;
  uint32_t chunk_bytes_;
  uint32_t train_;  // In packets. It is 1 on a link that has no trains.
  Burst burst_;
  std::deque<Range> ranges_;  // From the first that lacks a result.
  size_t ranges_sent_ = 0;    // How many of them are sent in full.
  uint64_t queued_ = 0;       // The chunks that are not sent yet.
  uint64_t challenge_ = 0;    // The lane asks for it, since it sees a new address.
  bool must_probe_ = false;
  bool seems_dead_ = false;
  bool announces_epoch_ = false;
  // The idle time before one call, from which the lane tells slow compute from a slow path.
  uint32_t idle_before_call_ = 0;
  uint32_t idle_us_ = 0;

  SendWindow window_;
  Pacer pacer_;
  bool is_paced_ = false;  // The pacer holds back chunks that the window has room for.
  LossRecovery recovery_;
  Liveness liveness_;
  std::optional<AckTracker> acks_;
  DirectRequests direct_;
  IdleProbes idle_probes_;
  ReleaseLog releases_;
};

}  // namespace weir::host
