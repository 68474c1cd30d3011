// A router on real jobs, real shared memory and a real clock.
#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "nic/host/first_ranks.hpp"
#include "nic/host/router.hpp"
#include "nic/host/shared_memory.hpp"

namespace weir::host::shm {

// What the ranks have set up together.
struct Parts {
  Hosts hosts;
  std::shared_ptr<Communicator> job;
  std::unique_ptr<Mapping> memory;
  std::shared_ptr<Communicator> first_ranks;  // Only on the first rank of one of several hosts.
};

// One thread at a time, except where it says otherwise.
class StageDriver final : private Trees {
 public:
  explicit StageDriver(Parts& parts);

  const Router& router() const { return router_; }
  // Throws if there is no memory for the slots that the call needs.
  void submit(const Operation& operation, Time made_at);
  // Whether it did anything. With `may_block`, a lone call on the job runs to its end on this
  // thread. These three throw what ends the job.
  bool step(bool may_block);
  // Looks for faults. The job has failed if it finds one.
  void check();
  // After a step that did nothing, gives up the processor: for a moment at first, and then until
  // there is work or `is_wanted` is set.
  void idle(const std::atomic<bool>& is_wanted);

  // Once the job has failed. There are no more steps after this.
  void stop() noexcept;
  // Throws the job's failure, in the user's terms.
  void throw_failure() const;
  void close();

  // Any thread may call these.
  Communicator& job() const { return *job_; }
  bool has_failed() const { return job_.has_failed(); }
  void wake() const { bell_.ring(); }
  void set_has_calls(bool has_calls);
  void show_life(Time now) const;
  // The trees between hosts, if there are any and they can be read now.
  std::optional<Observations> observe_first_ranks() const;
  const Hosts& hosts() const { return hosts_; }

 private:
  void start(const Operation& operation, bool is_alone) override;
  uint64_t finished() const override { return job_.finished(); }
  void check_first_ranks();
  void end_job(const wire::Failure& failure);

  const Hosts hosts_;
  const std::unique_ptr<Mapping> memory_;
  const Region region_;
  const Bell bell_;
  std::optional<FirstRanks> first_ranks_;
  Router router_;
  Patience patience_{hosts_.members()};
  Time now_;
  Time published_at_;
  size_t populated_bytes_ = 0;  // Of each slot that this rank writes.
  bool may_block_ = false;
  // It comes last, since it closes the job when it goes. The job has pointers into all the above.
  WatchedJob job_;
};

}  // namespace weir::host::shm
