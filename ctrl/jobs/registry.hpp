// A switch's jobs. The registry passes each message and event to the job or the rendezvous that it
// is for. Packets and time come in, and packets go out.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ctrl/jobs/admission.hpp"

namespace weir::jobs {

// Only one thread may call at a time.
class Registry {
 public:
  // Slot memory must hold policy.memory_bytes in buffers of slot_bytes(policy.max_chunk_bytes).
  Registry(Policy policy, uint16_t lanes, aggregate::TreeTable& trees, Environment& environment)
      : policy_(std::move(policy)),
        lanes_(lanes),
        environment_(environment),
        store_(policy_, trees, environment) {}
  Registry(const Registry&) = delete;
  Registry& operator=(const Registry&) = delete;

  // Takes a datagram for which the tree table said kForControl.
  aggregate::Verdict receive(const wire::Path& path, uint16_t lane, wire::Bytes datagram, Time now);
  void handle(const aggregate::Fault& fault, Time now);
  // The peer at the other end of a memif port has gone.
  void port_closed(uint16_t port, Time now);
  // Ends the leases that have run out. Call it about ten times a second.
  void expire(Time now);

  // Reserves a planned tree's memory, and waits one lease for its children. Throws
  // std::invalid_argument for a faulty tree, and std::runtime_error if there is no room.
  Installed install(const Installation& installation, Time now) {
    return admission_.install(installation, now);
  }
  // Ends that tree, but not its job. Returns false if there is no such tree.
  bool uninstall(uint32_t id, Time now);
  std::vector<InstalledTree> installed_trees() const;

  const Policy& policy() const { return policy_; }
  // Running jobs keep what they were given. The memory and the largest chunk must stay as they are.
  void set_policy(const Policy& policy) {
    policy_ = policy;
    admission_.rendezvous().set_tenants(policy_.tenants);
  }

  // Admits no more jobs. The switch may stop once totals().jobs_running is 0.
  void drain() { admission_.rendezvous().drain(); }
  bool is_draining() const { return admission_.rendezvous().is_draining(); }
  // Fails a job and tells its ranks why. Returns false if there is no such job.
  bool abort(uint32_t id, const std::string& reason, Time now);
  // These two end every tree here, but not the jobs that have others.
  void abort_all(const std::string& reason, Time now);
  void end_all(const wire::Failure& failure, Time now);

  std::vector<JobView> jobs(Time now) const;
  Totals totals() const;
  uint64_t free_bytes() const { return store_.free_bytes(); }

 private:
  void on_refusal(const wire::Refusal& refusal, const wire::Endpoint& peer, Time now);
  aggregate::Verdict from_stranger(const wire::Path& path, wire::Bytes datagram, Time now);
  bool end(uint32_t id, const wire::Failure& failure, Time now);
  void remove_if_done(LocalJob& job, Time now);

  Policy policy_;
  const uint16_t lanes_;
  Environment& environment_;
  TreeStore store_;
  LocalJob::Context context_{policy_, environment_, store_};
  JobTable<LocalJob> jobs_;
  Admission admission_{lanes_, context_, jobs_};
};

}  // namespace weir::jobs
