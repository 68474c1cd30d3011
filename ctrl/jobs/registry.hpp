// A switch's jobs, from the first join to the last lease. Packets and time in, packets out.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "ctrl/jobs/environment.hpp"
#include "ctrl/jobs/job.hpp"
#include "ctrl/jobs/job_view.hpp"
#include "ctrl/jobs/ledger.hpp"
#include "ctrl/jobs/policy.hpp"
#include "dataplane/aggregate/tree_table.hpp"

namespace weir::jobs {

// One thread at a time.
class Registry final : private Lobby::Host {
 public:
  // Slot memory must hold policy.memory_bytes in buffers of slot_bytes(policy.max_chunk_bytes).
  Registry(Policy policy, uint16_t lanes, aggregate::TreeTable& trees, Environment& environment);
  ~Registry();
  Registry(const Registry&) = delete;
  Registry& operator=(const Registry&) = delete;

  // Takes a datagram for which the tree table said kForControl.
  aggregate::Verdict receive(const wire::Path& path, uint16_t lane, wire::Bytes datagram, Time now);
  void handle(const aggregate::Fault& fault, Time now);
  // The peer at the other end of a memif port has gone.
  void port_closed(uint16_t port, Time now);
  // Ends the leases that have run out. Call it about ten times a second.
  void expire(Time now);

  // Reserves a planned tree's memory and awaits its children for a lease. Throws
  // std::invalid_argument for a faulty one and std::runtime_error if there is no room.
  Installed install(const Installation& installation, Time now);
  // Ends that tree, but not its job. False if there is no such tree.
  bool uninstall(uint32_t id, Time now);

  // Admits no more jobs. The switch may stop once totals().jobs_running is 0.
  void drain() { lobby_.drain(); }
  bool is_draining() const { return lobby_.is_draining(); }
  // Fails a job and tells its ranks why. False if there is no such job.
  bool abort(uint32_t id, const std::string& reason, Time now);
  void abort_all(const std::string& reason, Time now);

  std::vector<JobView> jobs(Time now) const;
  Totals totals() const;
  const Policy& policy() const { return policy_; }

 private:
  struct Seat {
    Job* job;
    Member* member;  // Null for the job's own seat at its parent.
  };

  // Up to a job's start: admission.cpp.
  bool on_complete(const JobName& name, const Gathering& gathering, Time now) override;
  void on_refusal(const JobName& name, const Gathering& gathering, const wire::Failure& failure,
                  Time now) override;
  bool has_seat(const JobName& name, uint16_t rank) const override;
  void send_control(const wire::Path& path, wire::Bytes datagram) override {
    environment_.send(path, 0, datagram);
  }
  uint64_t random() override { return environment_.random(); }
  uint32_t new_job_id() override { return next_id_++; }
  aggregate::Verdict on_join(const wire::Path& path, const wire::Join& join, Time now);
  bool clear_dead_namesakes(const JobName& name, Time now);
  Job& add_job(Job job);
  Job& add_job(const JobName& name, const Gathering& gathering, Time now);
  void start(Job& job, aggregate::TreeSpec spec, Time now);
  void publish_if_whole(Job& job, Time now);

  // As a parent's child: uplink.cpp.
  void announce_ready(Job& job, Time now);
  void tend_uplink(Job& job, bool is_urgent, Time now);
  aggregate::Verdict on_status(const wire::Status& status, Time now);

  // For RoCE: connection.cpp.
  aggregate::Verdict on_connect(const wire::Path& path, const wire::Connect& request);

  // From then on: registry.cpp.
  aggregate::Verdict on_heartbeat(const wire::Path& path, const wire::Heartbeat& beat, Time now);
  aggregate::Verdict on_abort(const wire::Path& path, const wire::Abort& abort, Time now);
  void answer_echo(const wire::Path& path, uint16_t lane, wire::Bytes datagram);
  void expire(Job& job, Time now);
  bool end(uint32_t id, const wire::Failure& failure, Time now);
  void fail(Job& job, const wire::Failure& failure, Time now);
  void stop_tree(Job& job);
  void remove_if_over(Job& job);
  void remove(Job& job);

  template <typename Message>
  void send(const wire::Path& path, uint8_t version, const Message& message) {
    send_control(path, wire::encode(message, version).bytes());
  }

  const Policy policy_;
  const uint16_t lanes_;
  aggregate::TreeTable& trees_;
  Environment& environment_;

  Ledger ledger_{policy_};
  Lobby lobby_{policy_.tenants, *this};
  std::map<uint32_t, Job> jobs_;              // By id.
  std::unordered_map<uint64_t, Seat> seats_;  // By nonce.
  std::vector<Job*> job_of_tree_ = std::vector<Job*>(aggregate::TreeTable::kCapacity);
  uint32_t next_id_ = 1;
  Totals history_;  // Without the jobs that are still running.
};

}  // namespace weir::jobs
