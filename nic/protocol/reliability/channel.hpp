// A rank's side of one lane of one tree: it sends chunks in order and recovers what is lost.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/weir/control.hpp"
#include "nic/protocol/link.hpp"
#include "nic/protocol/operation.hpp"
#include "nic/protocol/reliability/congestion_window.hpp"
#include "nic/protocol/reliability/round_trip.hpp"
#include "nic/protocol/stall.hpp"

namespace weir::host {

class Channel {
 public:
  struct Place {
    wire::Endpoint aggregator;  // Its lane 0.
    uint16_t lane = 0;
    uint16_t rank = 0;
    uint16_t world = 0;
    uint32_t max_in_flight = 0;
  };

  struct Outcome {
    bool is_result = false;  // One that was in flight.
    bool is_news = false;    // Of the caller's, and not held before.
    bool may_end_call = false;
    Duration round_trip{};  // 0 unless the result waited for no other rank.
  };

  Channel(Place place, const wire::Admit& admit, uint32_t epoch);

  // The operation must live until forget_done(), unless it has no holders: then until its
  // chunks_left is 0. Or until the channel is used no more.
  void enqueue(Operation& operation, uint32_t first_chunk, uint32_t end_chunk, Time now);
  // With nothing in flight.
  void forget_done() { noted_ = oldest_; }
  // Its first chunk opens an epoch, of which other ranks may not know.
  void summon_others() { summons_ = true; }

  // For a packet of its own key, lane and epoch.
  Outcome receive(const wire::Header& header, wire::Bytes body, bool marked, Time now);
  // Sends all that is due, and returns when more may be.
  Time transmit(Link& link, Time now);

  // Asks the root whether the ring has moved on, or a call has started without this rank.
  bool probe(Link& link);

  // Whether its oldest chunk in flight is one of this call's, or a ballot.
  bool is_waiting_for(uint32_t call_number) const;
  // Nothing gets through, and not because some rank is late.
  bool seems_dead(Time now) const;
  Symptom symptom() const { return {stall_, place_.aggregator, place_.lane}; }

 private:
  static constexpr uint32_t kBurst = 32;

  struct Range {
    Operation* operation;
    uint32_t next;
    uint32_t end;
  };

  struct Flight {
    Operation* operation = nullptr;
    uint32_t chunk = 0;
    // A result from this sequence number on was caused after our last word about this chunk, so
    // its arrival means that this one is overdue.
    uint32_t overdue_from = 0;
    Time sent_at;
    bool has_holders = false;
    bool is_direct = false;
    bool is_parked = false;  // It has reached a slot.
    bool is_done = false;
    bool resent = false;
    bool to_resend = false;
    bool asked = false;

    wire::Call call() const {
      wire::Call own = operation->call;
      own.chunk = chunk;
      return own;
    }
  };

  Flight& flight(uint32_t sequence) { return flights_[sequence & (flights_.size() - 1)]; }
  bool is_in_flight(uint32_t sequence);
  bool has_work() const { return in_flight_ != 0 || !queue_.empty(); }
  uint32_t room() const;
  void note_held_by_all(uint32_t end);
  void on_sign_of_life() { fruitless_timeouts_ = 0; }
  void learn_held_by_all(uint32_t end);
  void park(uint32_t first, uint32_t end, bool marked);
  bool park(uint32_t sequence, bool marked);
  Time timeout_at() const;
  Outcome on_result(const wire::Header& header, wire::Bytes payload, bool marked, Time now);
  void on_report(const wire::Header& header, const wire::Report& report, Time now);

  void on_hold(const wire::Header& header, const wire::Report& report);

  Packet contribution(uint32_t sequence, uint32_t place, uint8_t flags, Time now);
  void repeat_direct(Time now);
  bool resend(Link& link, Time now);
  bool query(Link& link, Time now);
  bool send_new(Link& link, Time now);

  Place place_;
  wire::Endpoint lane_;
  uint32_t span_;  // How far beyond its oldest missing result it may send.
  bool uses_receipts_;
  wire::Header template_;
  size_t head_bytes_;             // A header and a roster.
  std::vector<std::byte> heads_;  // For one burst.

  std::deque<Range> queue_;
  std::vector<Flight> flights_;  // Two spans of them, by sequence number.
  uint32_t oldest_;              // Every result before it is in.
  uint32_t next_;
  uint32_t noted_;        // The operations know that all ranks hold the results before it.
  uint32_t held_by_all_;  // The lanes have room for two spans from here.
  uint32_t parked_;       // The chunks before it have all reached a slot.
  uint32_t asked_end_;
  uint32_t results_end_;  // One past the highest sequence number with a result.
  uint32_t closings_seen_;
  uint32_t in_flight_ = 0;
  uint32_t travelling_ = 0;  // Those that are not parked.
  uint32_t direct_ = 0;
  Time impatient_at_ = kNever;

  CongestionWindow window_;
  RoundTrip round_trip_;
  Duration pause_{};  // How long it was idle before that call, which tells slow compute from a slow
                      // path.
  uint32_t paused_before_ = 0;
  Time quiet_since_;
  uint32_t timeouts_ = 0;
  uint32_t fruitless_timeouts_ = 0;
  Time doubted_since_;
  Time asked_again_at_;
  bool summons_ = false;
  bool must_ask_all_ = false;
  bool has_resends_ = false;
  bool has_new_results_ = false;
  bool must_ask_again_ = false;
  Stall stall_;
};

}  // namespace weir::host
