// The jobs that were submitted to one agent: their queue, and their side of the leases.
//
// A job is placed once every owner has granted its claims, first for a short hold and then for the
// job's term. An attempt that is not here is over, so an owner that asks about it may let go.
#pragma once

#include <deque>
#include <map>
#include <optional>

#include "ctrl/place/auction/board.hpp"
#include "ctrl/place/lease/canvass.hpp"
#include "dataplane/base/random.hpp"

namespace weir::place {

struct Job {
  Submit order;
  Time submitted{};
  bool is_placed = false;
  // These hold while it is placed or asks for leases.
  Attempt attempt = 0;
  Placement placement;
  std::vector<Claim> claims;
  Time until{};

  // The rest is not saved.
  std::string reason;
  uint32_t failures = 0;
  uint64_t renewal_begun = 0;
  uint64_t renewal_over = 0;
};

struct Event {
  enum class Kind : uint8_t { kPlaced, kFailed, kEnded };

  Kind kind;
  JobId job;
  std::string name;
  std::string reason;
};

class Desk {
 public:
  static constexpr size_t kMaxJobs = 100'000;

  Desk(const Cluster& cluster, AgentId self, Board& board, const Pace& pace, uint64_t seed,
       std::vector<Job> saved, Time now);

  const std::map<JobId, Job>& jobs() const { return jobs_; }
  JobView view(JobId id, Time now) const;
  // Whether what must be saved has changed since the last call.
  bool take_change() { return std::exchange(has_changed_, false); }
  std::vector<Event> take_events() { return std::exchange(events_, {}); }

  // Repeats of these change nothing.
  void submit(const Submit& order, Time now);
  void renew(const Renew& request, Time now);
  void release(JobId id, const std::string& reason, Time now, Outbox& out);

  // It holds one auction at a time. This gives the call for the next, if one is due.
  std::optional<Bids> open_auction(Time now);
  void close_auction(std::vector<Share> shares, Time now, Outbox& out);

  void hear(AgentId owner, const Answer& answer, Time now, Outbox& out);
  void hear(AgentId owner, const Check& check, Time now, Outbox& out);
  void flush(Time now, Outbox& out);
  Time deadline() const;

 private:
  enum class Stage : uint8_t { kHold, kCommit, kRenew };
  struct Request {
    Stage stage;
    Canvass canvass;
  };
  struct Turn {
    JobId job;
    bool is_first;
  };
  struct Ended {
    Time at;
    std::string reason;
  };

  uint64_t next_number(Time now);
  void start_sweep(Time now);
  std::string with_silent_owners(std::string reason) const;
  void ask(Job& job, Stage stage, Duration term, Time now);
  void granted(Job& job, Time now);
  void fail(Job& job, std::string reason, Time now, Outbox& out);
  void abandon(Job& job, Outbox& out);
  void give_up(Job& job, Time now, Outbox& out);
  void expire(Time now, Outbox& out);
  Duration time_to_spread() const { return pace_.round * (cluster_.diameter() + 2); }

  const Cluster& cluster_;
  AgentId self_;
  Board& board_;
  Pace pace_;
  Random random_;
  uint64_t last_number_ = 0;

  std::map<JobId, Job> jobs_;
  std::map<Attempt, JobId> attempts_;  // All that are alive.
  std::map<JobId, Request> requests_;
  std::map<JobId, Ended> ended_;  // Lately.
  std::vector<JobId> queue_;      // The oldest first.
  std::deque<Turn> turns_;
  uint32_t failures_in_sweep_ = 0;
  std::optional<JobId> current_;  // From its call for bids until it is placed or has failed.
  bool is_auctioning_ = false;
  Time next_sweep_ = kNever;
  Time next_expiry_ = kNever;  // None is earlier.

  bool has_changed_ = false;
  std::vector<Event> events_;
};

}  // namespace weir::place
