// A switch's jobs, from the first join to the last lease. Packets and time in, packets out.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ctrl/jobs/environment.hpp"
#include "ctrl/jobs/job_view.hpp"
#include "ctrl/jobs/policy.hpp"
#include "dataplane/aggregate/tree_table.hpp"

namespace weir::jobs {

// One thread at a time.
class Registry {
 public:
  // Slot memory must hold policy.memory_bytes in buffers of slot_bytes(policy.max_chunk_bytes).
  Registry(Policy policy, uint16_t lanes, aggregate::TreeTable& trees, Environment& environment);
  ~Registry();

  // Takes a datagram for which the tree table said kForControl.
  aggregate::Verdict receive(const wire::Path& path, uint16_t lane, wire::Bytes datagram, Time now);
  void handle(const aggregate::Fault& fault, Time now);
  // The peer at the other end of a memif port has gone.
  void port_closed(uint16_t port, Time now);
  // Ends the leases that have run out. Call it about ten times a second.
  void expire(Time now);

  // Admits no more jobs. The switch may stop once totals().jobs_running is 0.
  void drain();
  bool is_draining() const;
  // Fails a job and tells its ranks why. False if there is no such job.
  bool abort(uint32_t id, const std::string& reason, Time now);
  void abort_all(const std::string& reason, Time now);

  std::vector<JobView> jobs(Time now) const;
  Totals totals() const;
  const Policy& policy() const;
};

}  // namespace weir::jobs
