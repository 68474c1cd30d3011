// A job whose ranks have all come: running, or failed and remembered so that each rank learns why.
#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ctrl/jobs/job_view.hpp"
#include "ctrl/jobs/policy.hpp"
#include "dataplane/aggregate/tree.hpp"
#include "dataplane/wire/control.hpp"

namespace weir::jobs {

struct JobName {
  const Tenant* tenant = nullptr;
  std::string name;
  uint8_t tree_index = 0;  // A job may reach one switch at several addresses.

  auto operator<=>(const JobName&) const = default;
};

struct Member {
  enum class Presence : uint8_t { kHere, kLeft, kDisconnected };

  uint64_t nonce = 0;
  uint16_t rank = 0;
  wire::Path path;
  Time heard_at;
  Presence presence = Presence::kHere;
  uint32_t calls_started = 0;
  uint32_t calls_finished = 0;

  bool is_here() const { return presence == Presence::kHere; }
};

struct Job {
  uint32_t id = 0;
  JobName name;
  std::vector<Member> members;            // By rank, in a job that was admitted.
  std::unique_ptr<aggregate::Tree> tree;  // Only while it runs.
  wire::Failure failure;
  Time failed_at;

  bool is_running() const { return tree != nullptr; }
  bool is_deserted() const;
  // The rank that has been silent longest, if that is at least `span`.
  const Member* silent_for(Duration span, Time now) const;

  // These need a running job.
  void mark_gone(Member& member, Member::Presence how) const;
  wire::Admit admit_for(const Member& member, Duration lease) const;
  wire::Status status_for(const wire::Heartbeat& heartbeat, Time now) const;
  wire::Failure explain(const aggregate::Fault& fault) const;

  JobView view(Time now) const;
};

}  // namespace weir::jobs
