// The life cycle of the jobs that were submitted to one agent: queued, auctioned, leased, ended.
#pragma once

#include "ctrl/place/auction/resource_view.hpp"
#include "ctrl/place/origin/job_queue.hpp"
#include "ctrl/place/origin/lease_client.hpp"
#include "dataplane/base/random.hpp"

namespace weir::place {

struct Event {
  enum class Kind : uint8_t { kPlaced, kFailed, kEnded };

  Kind kind;
  JobId job;
  std::string name;
  std::string reason;
};

class Origin {
 public:
  // Messages for other agents are added to `out`.
  Origin(const Cluster& cluster, AgentId self, ResourceView& view, Outbox& out,
         const Timing& timing, uint64_t seed, std::vector<SubmittedJob> saved, Time now);

  const std::map<JobId, SubmittedJob>& jobs() const { return jobs_; }
  JobView describe(JobId id, Time now) const;
  // Whether the saved part of any job has changed since the last call.
  bool take_change() { return std::exchange(has_changed_, false); }
  std::vector<Event> take_events() { return std::exchange(events_, {}); }

  // These three are idempotent.
  void submit(const Submit& spec, Time now);
  void renew(const Renew& request, Time now);
  void release(JobId id, const std::string& reason, Time now);

  // Returns the announcement of the next auction, if one is due. Only one is open at a time.
  std::optional<Bids> open_auction(Time now);
  void close_auction(std::vector<Share> shares, Time now);

  void receive(AgentId owner, const LeaseReply& reply, Time now);
  void receive(AgentId owner, const LeaseCheck& check, Time now);
  void flush(Time now);
  Time deadline() const;

 private:
  struct Ended {
    Time at;
    std::string reason;
  };

  std::string with_silent_owners(std::string reason) const;
  void on_leased(SubmittedJob& job, Time until);
  void fail(SubmittedJob& job, std::string reason, Time now);
  void end_attempt(SubmittedJob& job);
  void expire(Time now);
  Duration time_to_spread() const { return timing_.round * (cluster_.diameter() + 2); }

  const Cluster& cluster_;
  AgentId self_;
  ResourceView& view_;
  Outbox& out_;
  Timing timing_;
  Random random_;
  JobQueue queue_;
  LeaseClient leases_;

  std::map<JobId, SubmittedJob> jobs_;
  std::map<JobId, Ended> ended_;  // Recently.
  Attempt last_attempt_ = 0;
  std::optional<JobId> current_;  // From its auction's start until it is placed or has failed.
  bool is_auctioning_ = false;
  Time next_expiry_ = kNever;  // No job's term ends before this.
  bool has_changed_ = false;
  std::vector<Event> events_;
};

}  // namespace weir::place
