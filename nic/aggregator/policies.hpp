// What a rank's aggregator and a rendezvous admit, and how they end. The simulator uses these too.
#pragma once

#include <algorithm>

#include "ctrl/jobs/policy.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/control.hpp"
#include "nic/protocol/roster.hpp"

namespace weir::host {

// Besides its own job's tree, it carries those of three plans, and the start of the jobs that
// regroup from it.
inline jobs::Policy aggregator_policy(uint16_t world, const RosterEntry& own) {
  // A reproducible job needs room for four chunks from every rank.
  const uint64_t job_bytes = std::max(
      uint64_t{16} << 20, uint64_t{4} * (world + 1U) * wire::slot_bytes(wire::kMaxChunkBytes));
  return {.memory_bytes = 2 * job_bytes,
          .job_memory_bytes = job_bytes,
          .max_jobs = 16 + 3 * wire::kMaxTrees,
          .max_lease = wire::kLongestLease,
          .tenants = {{.name = "job", .token = own.token()}}};
}

// It carries only rosters. It has no tenant until the process has a communicator.
inline jobs::Policy rendezvous_policy() {
  return {.memory_bytes = uint64_t{128} << 20,
          .job_memory_bytes = uint64_t{64} << 20,
          .max_jobs = 256,
          .max_window = 4,
          .max_lease = wire::kLongestLease};
}

// Why a rank's aggregator ends its trees when all is well.
inline wire::Failure farewell_of(uint16_t rank) {
  return {.cause = wire::Cause::kPeer,
          .reason = fmt::format("rank {} left the job", rank),
          .is_of_tree = true,
          .is_farewell = true};
}

}  // namespace weir::host
