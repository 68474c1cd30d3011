// What an agent keeps on disk, so that it still knows it after a crash.
#pragma once

#include "ctrl/place/message.hpp"

namespace weir::place {

inline constexpr size_t kMaxJobs = 100'000;  // At one origin.

struct Lease {
  AgentId origin = 0;
  Attempt attempt = 0;
  JobId job = 0;
  std::string name;
  Time until{};
  // Empty once a user has released the job. The lease itself stays until its origin ends it, so
  // that a repeated request cannot revive it.
  std::vector<Allocation> allocations;
};

struct SubmittedJob {
  Submit spec;
  Time submitted{};
  bool is_placed = false;
  // The next four are valid while the job is placed or is acquiring leases.
  Attempt attempt = 0;
  Placement placement;
  std::vector<Allocation> allocations;
  Time until{};

  // The rest is not saved.
  std::string reason;
  uint64_t renewal_begun = 0;
  uint64_t renewal_over = 0;
};

struct Saved {
  std::vector<Lease> leases;
  std::vector<SubmittedJob> jobs;
};

}  // namespace weir::place
