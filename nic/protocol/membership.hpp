// A rank's seat at one switch: joining, renewing the lease, and leaving.
#pragma once

#include <cstdint>
#include <optional>

#include "dataplane/wire/control.hpp"
#include "dataplane/wire/time.hpp"
#include "nic/protocol/link.hpp"
#include "nic/protocol/settings.hpp"

namespace weir::host {

class Membership {
 public:
  enum class State : uint8_t { kJoining, kAdmitted, kLeaving, kAborting, kClosed };

  // What heartbeats say of the rank.
  struct Progress {
    uint32_t calls_started = 0;
    uint32_t calls_finished = 0;
    uint16_t suspect = wire::kEveryRank;
  };

  // The settings must outlive it.
  Membership(const Settings& settings, uint16_t tree, Time now);

  // These two give a failure that ends the job.
  std::optional<wire::Failure> receive(wire::Bytes datagram, Time now);
  std::optional<wire::Failure> check(Time now) const;
  // Sends what is due, and returns when to check and transmit again.
  Time transmit(Link& link, const Progress& progress, Time now);

  void leave(Time now);
  void abort(const wire::Failure& failure, Time now);
  void close() { state_ = State::kClosed; }

  State state() const { return state_; }
  const wire::Admit& admit() const { return admit_; }
  const wire::Status& status() const { return status_; }
  // Gives a failure if the switch has stopped answering, however recently.
  std::optional<wire::Failure> silence(Time now) const;

 private:
  const TreeSettings& tree_settings() const { return settings_.trees[tree_]; }
  void enter(State state, Time now);
  std::optional<wire::Failure> on_admit(const wire::Admit& admit, Time now);
  wire::Failure join_timeout() const;
  bool send_message(Link& link, const Progress& progress) const;
  Duration longest_interval() const;

  const Settings& settings_;
  const uint16_t tree_;
  State state_ = State::kJoining;
  Time entered_at_;
  Time heard_at_;
  Time send_at_;
  Duration interval_{};
  uint32_t unanswered_ = 0;

  wire::Pending pending_;
  wire::Admit admit_;
  wire::Status status_;
  wire::Failure failure_;
};

}  // namespace weir::host
