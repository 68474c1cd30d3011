// The life cycle of a job whose ranks have all joined, at a switch or at a controller.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "ctrl/jobs/control_io.hpp"
#include "ctrl/jobs/policy.hpp"
#include "dataplane/wire/weir/refusal.hpp"

namespace weir::jobs {

// A peer that is silent this long counts as dead when a new run of its job needs its place.
inline constexpr Duration kPresumedDead = 4 * wire::kHeartbeatInterval;

// Twice the time between a switch's or a controller's ticks. A longer gap is a pause.
inline constexpr Duration kLongestTickGap = std::chrono::milliseconds(200);

struct JobName {
  const Tenant* tenant = nullptr;
  std::string name;
  uint8_t tree_index = 0;  // A job may reach one switch at several addresses.
  uint64_t run = 0;        // Set by a running job that rejoins a lost tree.

  auto operator<=>(const JobName&) const = default;
};

// One child's place in a job. A child is a rank, or an aggregator with ranks below it.
struct Membership {
  enum class State : uint8_t { kAwaited, kActive, kMovedOn, kLeft, kDisconnected };

  uint64_t nonce = 0;
  uint16_t rank = 0;  // For an aggregator, the first rank below it.
  wire::Path path;    // Unknown while the child is awaited.
  Time heard_at;
  uint8_t version = wire::kVersion;  // Its join's until the job starts, and then the job's.
  State state = State::kActive;
  bool is_aggregator = false;
  uint32_t moves = 0;  // How many addresses it has proved.
  wire::RefusalRecord refusals;

  bool is_awaited() const { return state == State::kAwaited; }
  bool is_active() const { return state == State::kActive; }
  bool is_gone() const { return state > State::kActive; }
  std::string describe() const;
};

// A peer is dead if its host has refused a packet, and the peer has stayed silent. Its silence
// rules out NAT, which also refuses packets when it has mapped a peer anew.
bool is_dead(const wire::RefusalRecord& refusals, Time heard_at, Time now);
// These two word the failure.
std::string describe_death(std::string_view peer);
std::string describe_silence(std::string_view peer, Duration lease);

// A job that has ended is kept for a while, so that each child can learn why.
class Job {
 public:
  enum class State : uint8_t { kWaiting, kRunning, kFinished, kFailed };

  Job(ControlIo& io, uint32_t id, JobName name, std::vector<Membership> children, Time now)
      : io_(io), children_(std::move(children)), id_(id), name_(std::move(name)), since_(now) {}
  Job(Job&&) = default;
  virtual ~Job() = default;

  uint32_t id() const { return id_; }
  const JobName& name() const { return name_; }
  State state() const { return state_; }
  Time since() const { return since_; }  // When it entered that state.
  bool is_running() const { return state_ == State::kRunning; }
  bool is_over() const { return state_ >= State::kFinished; }
  // How long a silence lets a new run of the job take this one's place.
  Duration presumed_dead_after() const { return is_lease_asked_ ? lease_ : longest_silence(); }
  // The most that a rank which runs is silent. Under overload, those of a large job slow down.
  Duration longest_silence() const {
    return kPresumedDead + std::chrono::milliseconds(10 * std::min<size_t>(children_.size(), 200));
  }
  Duration lease() const { return lease_; }  // 0 unless it has run.
  const wire::Failure& failure() const { return failure_; }
  std::vector<Membership>& children() { return children_; }
  const std::vector<Membership>& children() const { return children_; }

  bool have_all_left() const;
  // The child that has been silent longest, if that is at least `span`.
  const Membership* silent_for(Duration span, Time now) const;

  // Takes note of any message from a child. One from a new address is answered with a challenge,
  // and the child moves there with the echo. Returns whether the address is now the child's.
  bool hear(Membership& child, const wire::Path& path, wire::Bytes datagram, Time now);
  // This process has not run for a while.
  virtual void skip_pause(Duration pause, Time now);

  void finish(Time now);
  // Tells the children why the job ends. A job that still waits counts as refused.
  virtual void fail(const wire::Failure& failure, Time now);
  void on_abort(Membership& child, const wire::Abort& abort, Time now);

 protected:
  void start(const wire::TreeParams& params, Duration usual_lease, Time now);
  uint16_t index_of(const Membership& child) const {
    return static_cast<uint16_t>(&child - children_.data());
  }
  template <typename Message>
  void send(const Membership& child, const Message& message) const {
    io_.send_message(child.path, child.version, message);
  }
  void send_failure(const Membership& child) const {
    // A child that left before it had attached has no address.
    if (child.path.remote != wire::Endpoint()) send(child, wire::abort_for(child.nonce, failure_));
  }

 private:
  ControlIo& io_;
  std::vector<Membership> children_;
  uint32_t id_;
  JobName name_;
  State state_ = State::kWaiting;
  Time since_;
  Duration lease_{};
  bool is_lease_asked_ = false;
  uint64_t secret_ = io_.random();  // For challenges.
  wire::Failure failure_;
};

// The failure that the other ranks are told when `rank` aborts.
wire::Failure failure_from(uint16_t rank, const wire::Abort& abort);

inline uint32_t in_ms(Duration span) {
  return static_cast<uint32_t>(std::chrono::duration_cast<std::chrono::milliseconds>(span).count());
}

}  // namespace weir::jobs
