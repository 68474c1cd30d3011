// A first rank's end of the job that carries its host's pieces.
#pragma once

#include <memory>
#include <optional>

#include "nic/host/region.hpp"
#include "nic/host/trees.hpp"
#include "nic/host/watched_job.hpp"

namespace weir::host::shm {

// Its ranks are the hosts. Only the thread that drives the stage may call it, except for observe().
class FirstRanks final : public Uplink {
 public:
  FirstRanks(std::shared_ptr<Communicator> communicator, const Hosts& hosts, const Region& region);

  void start(const Operation& operation, bool is_alone) override;
  uint64_t finished() const override { return job_.finished(); }
  void on_drained() override { publish(); }

  // With the ranks' true numbers.
  Observations observe() const;
  // Lets the host's other ranks see that.
  void publish();
  // Its failure in the user's terms, once the job of all ranks has had time to find a better cause.
  // `oldest` is the call that it holds up, or null.
  std::optional<Error> failure(const Operation* oldest, Time now);
  WatchedJob& job() { return job_; }

 private:
  uint64_t true_rank(uint64_t host) const;

  const Hosts& hosts_;
  Header& header_;
  WatchedJob job_;
  Time failed_at_ = kNever;
};

}  // namespace weir::host::shm
