// One rank's part in one job. Packets and time in, packets and deadlines out.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "nic/protocol/channel.hpp"
#include "nic/protocol/membership.hpp"

namespace weir::host {

class Session {
 public:
  Session(Settings settings, Time now);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // `marked` is whether the datagram came with ECN's congestion mark.
  void receive(wire::Bytes datagram, bool marked, Time now);
  // Call it after anything else here, and again by the time that it returns.
  Time transmit(Link& link, Time now);

  // For a session that has joined, and has not failed or begun to leave. It fills in the call's
  // number and chunk size. The call is done once calls_finished() reaches the number returned.
  uint64_t submit(Operation operation, Time now);
  // Leaves the job once the calls in flight are done.
  void leave() { leaving_ = true; }
  // Ends the job on every rank. From here on the callers' buffers are not touched.
  void fail(const wire::Failure& failure, Time now);
  // The same when no switch can be told any more. It is closed at once.
  void abandon(const wire::Failure& failure, Time now);

  bool has_joined() const { return chunk_bytes_ != 0; }
  bool has_failed() const { return failure_.cause != wire::Cause::kNone; }
  // It has left or failed, and has nothing more to tell any switch.
  bool is_closed() const;
  const wire::Failure& failure() const { return failure_; }
  uint64_t calls_finished() const { return calls_finished_; }
  size_t calls_in_flight() const { return operations_.size(); }
  const Settings& settings() const { return settings_; }
  uint32_t chunk_bytes() const { return chunk_bytes_; }
  const wire::Admit& terms(uint16_t tree) const { return memberships_[tree].admit(); }

 private:
  void receive_control(wire::Bytes datagram, Time now);
  void open_channels();
  void start_operations();
  bool must_wait(const Operation& operation) const;
  const Channel* stalled_channel() const;
  wire::Failure explain_timeout(Time now) const;

  const Settings settings_;
  std::vector<Membership> memberships_;  // By tree.
  std::vector<Channel> channels_;        // By tree, then by lane.
  uint32_t chunk_bytes_ = 0;

  std::deque<Operation> operations_;
  size_t started_ = 0;  // How many of them the channels have been given.
  uint64_t calls_finished_ = 0;
  Time progress_at_;
  bool leaving_ = false;
  wire::Failure failure_;
};

}  // namespace weir::host
