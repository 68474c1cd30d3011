// A job's tree at this switch: running, or failed and remembered so that each child learns why.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ctrl/jobs/installation.hpp"
#include "ctrl/jobs/lobby.hpp"
#include "ctrl/jobs/straggler_watch.hpp"
#include "dataplane/aggregate/tree.hpp"
#include "dataplane/wire/weir/control.hpp"

namespace weir::jobs {

// A child: a rank, or an aggregator with ranks below it.
struct Member {
  enum class Presence : uint8_t { kAwaited, kHere, kMovedOn, kLeft, kDisconnected };

  uint64_t nonce = 0;
  uint16_t rank = 0;  // Its first.
  wire::Path path;
  Time heard_at;
  Presence presence = Presence::kHere;
  bool is_aggregator = false;
  uint8_t version = wire::kVersion;
  wire::Progress progress;
  wire::Lateness latest;  // Of the ranks below an aggregator, as it has told.

  bool is_here() const { return presence == Presence::kHere; }
  bool is_gone() const { return presence > Presence::kHere; }
  void hear(const wire::Heartbeat& heartbeat, Time now);
  std::string describe() const;
};

// This aggregator as its parent's child.
struct Uplink {
  Installation::Parent parent;
  std::optional<wire::Path> path;
  uint8_t version = wire::kVersion;
  wire::Status status;
  Time heard_at;
  bool is_released = false;  // The parent needs to hear no more.
};

struct Job {
  uint32_t id = 0;
  JobName name;
  std::string note;
  std::vector<Member> members;  // By child, in a job that was admitted.
  std::optional<Uplink> uplink;
  std::optional<aggregate::TreeSpec> reservation;  // While it runs.
  std::unique_ptr<aggregate::Tree> tree;           // Once every child has attached, too.
  wire::Failure failure;
  Time failed_at;
  StragglerWatch watch;

  bool is_running() const { return reservation.has_value(); }
  bool is_deserted() const;
  // The child that has been silent longest, if that is at least `span`.
  const Member* silent_for(Duration span, Time now) const;
  uint16_t child_of(const Member& member) const {
    return static_cast<uint16_t>(&member - members.data());
  }

  // Of the ranks below that are still in the job.
  wire::Progress standing(Time now) const;

  // What the parent has found counts too: a whole rack may be late.
  wire::Lateness lateness_of(const Member& member) const;
  wire::Lateness latest_rank() const;

  // These need a running job.
  void mark_gone(Member& member, Member::Presence how) const;
  wire::Admit admit_for(const Member& member, Duration lease) const;
  wire::Status status_for(const Member& member, const wire::Heartbeat& heartbeat, Time now);
  wire::Failure explain(const aggregate::Fault& fault) const;

  JobView view(Time now) const;

  // Every child's heartbeat wants them, and they take a look at every child.
  wire::Progress recent_standing;
  wire::Lateness recent_latest;
  Time recent_standing_until;
};

uint32_t in_ms(Duration span);

}  // namespace weir::jobs
