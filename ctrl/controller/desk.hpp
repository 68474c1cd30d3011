// The controller's exchange with ranks. Packets and time in, packets out.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "ctrl/controller/deployment.hpp"
#include "ctrl/jobs/lobby.hpp"
#include "dataplane/base/secret.hpp"

namespace weir::controller {

struct JobStatus {
  enum class State : uint8_t { kWaiting, kRunning, kFinished, kFailed };

  uint32_t id = 0;
  std::shared_ptr<const Job> job;
  State state = State::kWaiting;
  Time since;  // In that state.
  std::string failure;

  // Over the ranks that have not left:
  uint32_t oldest_plan = 0;
  uint32_t newest_plan = 0;
  uint32_t lost_trees = 0;  // Of the plan on offer.
  Duration lost_for{};
  uint16_t quietest_rank = 0;
  Duration longest_silence{};
  bool has_all_ranks = false;  // None has left or is silent, so new trees would come together.
  bool is_deserted = false;    // All have left or are silent.

  bool is_over() const { return state >= State::kFinished; }
};

// Any thread may call.
class Desk final : private jobs::Lobby::Host {
 public:
  static constexpr Duration kLease = std::chrono::seconds(10);

  // They are called with its lock held.
  struct Outlets {
    std::function<void(const wire::Path&, wire::Bytes datagram)> send;
    std::function<void()> wake_director;
    Log log;
  };

  // The fabric must outlive it.
  Desk(const Fabric& fabric, Outlets outlets);

  void receive(const wire::Path& path, wire::Bytes datagram, Time now);
  // Call it about ten times a second.
  void expire(Time now);

  std::vector<JobStatus> jobs(Time now) const;
  std::vector<jobs::JobView> forming(Time now) const;

  // A running job that an earlier controller admitted. Returns its id.
  uint32_t adopt(std::shared_ptr<const Job> job, Time now);
  // Admits the job if it waits, and tells its ranks of the plan.
  void offer(uint32_t id, std::shared_ptr<const Deployment> deployment, Time now);
  // Refuses or fails the job. False if it is unknown or over.
  bool end(uint32_t id, const wire::Failure& failure, Time now);

 private:
  struct Rank {
    uint64_t nonce = 0;
    uint16_t number = 0;
    wire::Path path;  // With no address until it is heard from.
    Time heard_at;
    uint8_t version = wire::kVersion;
    bool has_left = false;
    uint32_t plan = 0;
    uint32_t lost_trees = 0;
    Time lost_since;
  };

  struct Entry {
    JobStatus status;  // Up to its failure.
    wire::Failure failure;
    std::vector<Rank> ranks;
    std::map<uint32_t, std::shared_ptr<const Deployment>> plans;  // By version.

    uint32_t offered() const { return plans.empty() ? 0 : plans.rbegin()->first; }
    bool is_named(const jobs::JobName& name) const;
    JobStatus summary(Time now) const;
  };

  // Up to a job's start: desk_joins.cpp.
  bool on_complete(const jobs::JobName& name, const jobs::Gathering& gathering, Time now) override;
  void on_refusal(const jobs::JobName& name, const jobs::Gathering& gathering,
                  const wire::Failure& failure, Time now) override;
  bool has_seat(const jobs::JobName& name, uint16_t rank) const override;
  void send_control(const wire::Path& path, wire::Bytes datagram) override {
    outlets_.send(path, datagram);
  }
  uint64_t random() override { return random_secret(); }
  uint32_t new_job_id() override { return next_id_++; }
  Job job_of(const jobs::JobName& name, const jobs::Gathering& gathering) const;
  void replace_dead_namesakes(const jobs::JobName& name, const Job& job, Time now);
  void check_quota(const jobs::Tenant& tenant) const;
  Entry& add(uint32_t id, std::shared_ptr<const Job> job, std::vector<Rank> ranks, Time now);
  Entry& add(const jobs::Gathering& gathering, Job job, Time now);

  // From then on: desk.cpp.
  void answer(Entry& entry, Rank& rank, wire::Bytes datagram, Time now);
  void answer_stranger(const wire::Path& path, wire::Bytes datagram, Time now);
  void answer_join(const Entry& entry, const Rank& rank);
  void on_heartbeat(Entry& entry, Rank& rank, const wire::Heartbeat& beat, Time now);
  void send_page(const Entry& entry, const Rank& rank, const wire::PlanPage& request);
  void fail(Entry& entry, const wire::Failure& failure, Time now);
  void forget(uint32_t id);

  template <typename Message>
  void send(const wire::Path& path, uint8_t version, const Message& message) {
    if (path.remote.port != 0) outlets_.send(path, wire::encode(message, version).bytes());
  }

  const Fabric& fabric_;
  const Outlets outlets_;
  std::map<wire::Ipv4, NodeId> hosts_;

  mutable std::mutex mutex_;
  jobs::Lobby lobby_{fabric_.controller.tenants, *this};
  std::map<uint32_t, Entry> entries_;                             // By id.
  std::unordered_map<uint64_t, std::pair<Entry*, Rank*>> seats_;  // By nonce.
  uint32_t next_id_ = 1;
};

}  // namespace weir::controller
