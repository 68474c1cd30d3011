// Which jobs a switch admits, and how much memory they get.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/weir/call.hpp"

namespace weir::jobs {

// The users who share one token. Each tenant has its own job names.
struct Tenant {
  std::string name;
  std::string token;          // Empty for the ranks that bring none.
  uint64_t memory_bytes = 0;  // For all its jobs together; 0 for no limit of its own.
  uint32_t max_jobs = 0;      // 0 for no limit of its own.
};

struct Policy {
  uint64_t memory_bytes = uint64_t{128} << 20;      // All slot memory.
  uint64_t job_memory_bytes = uint64_t{32} << 20;   // The most for one job.
  uint32_t max_jobs = 1024;                         // At most aggregate::TreeTable::kCapacity.
  uint32_t max_chunk_bytes = wire::kMaxChunkBytes;  // A multiple of wire::kChunkMultiple.
  uint32_t max_window = 512;  // Chunks a lane: a power of two from 4 to wire::kMaxWindow.
  Duration lease = std::chrono::seconds(10);  // How long a rank may be silent.
  std::optional<Duration> max_lease;          // The most that a job may ask for.
  std::vector<Tenant> tenants;                // With none, anyone is admitted.

  Duration longest_lease() const {
    return max_lease.value_or(std::max<Duration>(lease, std::chrono::hours(1)));
  }
};

}  // namespace weir::jobs
