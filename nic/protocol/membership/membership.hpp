// A rank's seat at one switch or at a controller: joining, renewing the lease, and leaving.
#pragma once

#include <cstdint>
#include <optional>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/weir/control.hpp"
#include "nic/protocol/link.hpp"
#include "nic/protocol/reliability/channel.hpp"
#include "nic/protocol/settings.hpp"

namespace weir::host {

// Whether terms from the network are within this library's limits.
bool is_usable(const wire::Admit& terms, uint32_t least_chunk_bytes, uint32_t most_chunk_bytes);

class Membership {
 public:
  enum class State : uint8_t { kJoining, kAdmitted, kLingering, kLeaving, kAborting, kClosed };

  // The settings must outlive it. The first joins one of their switches; the second takes a seat
  // that a controller has arranged.
  Membership(const Settings& settings, size_t tree, Time now);
  Membership(const Settings& settings, const wire::Endpoint& parent, const wire::Admit& terms,
             Time now);

  bool is_addressee(wire::Bytes datagram) const;
  // These two give a failure that ends the seat.
  std::optional<wire::Failure> receive(wire::Bytes datagram, Time now);
  std::optional<wire::Failure> check(Time now) const;
  // Sends what is due, and returns when to check and transmit again.
  Time transmit(Link& link, const wire::Heartbeat& news, Time now);

  // Asks for a new seat, for a job that has lost this one.
  void rejoin(uint64_t run, uint32_t chunk_bytes, Time now);
  void linger(Time now);
  void leave(uint16_t farewell, Time now);
  void abort(const wire::Failure& failure, Time now);
  void close() { state_ = State::kClosed; }

  State state() const { return state_; }
  bool has_seat() const { return state_ == State::kAdmitted || state_ == State::kLingering; }
  // The tree is whole, and its switch answers.
  bool is_ready() const;
  // Its switch has had no word from the root for a while.
  bool is_cut_off() const {
    return status_.is_ready != 0 && status_.standing.slowest_rank == wire::kEveryRank;
  }
  const wire::Endpoint& endpoint() const { return own_.endpoint; }
  const wire::Admit& admit() const { return admit_; }
  const wire::Status& status() const { return status_; }
  Channel::Place place(size_t lane) const;
  // Gives a failure if the switch has stopped answering, however recently.
  std::optional<wire::Failure> silence(Time now) const;

 private:
  void enter(State state, Time now);
  std::optional<wire::Failure> on_admit(const wire::Admit& admit, Time now);
  wire::Failure join_timeout() const;
  bool send_message(Link& link, wire::Heartbeat news) const;
  Duration longest_interval() const;
  std::string where() const { return "the switch at " + to_string(endpoint()); }

  const Settings* settings_;
  TreeSettings own_;
  uint8_t tree_ = 0;
  uint64_t run_ = 0;
  uint32_t least_chunk_bytes_ = wire::kMinChunkBytes;

  State state_ = State::kJoining;
  Time entered_at_;
  Time heard_at_;
  Time send_at_;
  Duration interval_{};
  uint32_t unanswered_ = 0;
  bool is_whole_ = false;
  uint16_t farewell_ = 0;

  wire::Pending pending_;
  wire::Admit admit_;
  wire::Status status_;
  wire::Failure failure_;
};

}  // namespace weir::host
