// A rank's side of one lane of one tree: it sends chunks in order and recovers what is lost.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <vector>

#include "dataplane/wire/control.hpp"
#include "dataplane/wire/time.hpp"
#include "nic/protocol/congestion_window.hpp"
#include "nic/protocol/link.hpp"
#include "nic/protocol/operation.hpp"
#include "nic/protocol/round_trip.hpp"
#include "nic/protocol/stall.hpp"

namespace weir::host {

class Channel {
 public:
  struct Place {
    uint16_t tree = 0;  // Among this job's.
    uint16_t lane = 0;
    uint16_t rank = 0;
    uint16_t world = 0;
  };

  Channel(Place place, const wire::Admit& admit, uint32_t max_in_flight);

  // The operation must live until its chunks_left is 0, or the channel is used no more.
  void enqueue(Operation& operation, uint32_t first_chunk, uint32_t end_chunk);

  // True if the packet brought a new result.
  bool receive(const wire::Header& header, wire::Bytes body, bool marked, Time now);
  // Sends all that is due, and returns when more may be.
  Time transmit(Link& link, Time now);

  const Place& place() const { return place_; }
  bool is_waiting() const { return in_flight_ != 0; }
  // Whether its oldest chunk in flight is one of this operation's.
  bool is_waiting_for(const Operation& operation) const {
    return is_waiting() && flights_[oldest_ & (flights_.size() - 1)].operation == &operation;
  }
  const Stall& stall() const { return stall_; }

 private:
  static constexpr uint32_t kBurst = 32;

  struct Range {
    Operation* operation;
    uint32_t next;
    uint32_t end;
  };

  struct Flight {
    Operation* operation = nullptr;  // Null once the result is in.
    uint32_t chunk = 0;
    // A result from this sequence number on was caused after our last word about this chunk, so
    // its arrival means that this one is overdue.
    uint32_t overdue_from = 0;
    Time sent_at;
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
  bool on_result(const wire::Header& header, wire::Bytes payload, bool marked, Time now);
  void on_report(uint32_t base, const wire::Report& report, Time now);

  Packet contribution(uint32_t sequence, wire::Header& header);
  bool resend(Link& link, Time now);
  bool query(Link& link, bool timed_out, Time now);
  bool send_new(Link& link, Time now);

  const Place place_;
  wire::Header template_;
  std::array<wire::Header, kBurst> headers_;

  std::deque<Range> queue_;
  std::vector<Flight> flights_;  // A window of them, by sequence number.
  uint32_t oldest_;              // Every result before it is in.
  uint32_t next_;
  uint32_t results_end_;  // One past the highest sequence number with a result.
  uint32_t closings_seen_;
  uint32_t in_flight_ = 0;

  CongestionWindow window_;
  RoundTrip round_trip_;
  Time quiet_since_;
  uint32_t timeouts_ = 0;
  bool has_resends_ = false;
  bool has_new_results_ = false;
  bool must_ask_again_ = false;
  Stall stall_;
};

}  // namespace weir::host
