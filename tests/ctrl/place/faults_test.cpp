// Real agents, under every fault at once. What users were told is added up outside the agents.
#include <memory>
#include <set>

#include "ctrl/place/codec.hpp"
#include "tests/ctrl/place/support.hpp"
#include "tests/sim/random.hpp"
#include "tests/sim/scheduler.hpp"

namespace weir::place {
namespace {

using namespace std::chrono_literals;

constexpr Timing kTiming{.round = 40ms, .refresh = 2s, .timeout = 1s, .hold = 3s};
constexpr Duration kFaultyTime = 30s;

// Each undoes one safeguard from outside, so the agents need no switch for it.
enum class Without : uint8_t {
  kNothing,
  kSavedLeases,     // An owner forgets its leases in a crash.
  kSavedJobs,       // An origin forgets its jobs in a crash, and so calls their attempts over.
  kRefusals,        // An origin goes on when an owner refuses.
  kEveryOwner,      // An origin takes silence for a grant: consensus alone.
  kAttemptNumbers,  // A LeaseEnd ends the origin's latest lease, whatever its attempt.
  kLongerTerms,     // An owner's term ends before the origin's.
};

class FaultRun {
 public:
  FaultRun(const Cluster& cluster, uint64_t seed, Without without)
      : cluster_(cluster), without_(without), random_(seed), hosts_(cluster.agents()) {
    for (AgentId id = 0; id < hosts_.size(); ++id) {
      hosts_[id].offset = random_.up_to(20s);
      hosts_[id].disk = encode(Saved{});
      start(id);
    }
  }

  void inject_faults() {
    loss_ = random_.pick({0.0, 0.05, 0.2});
    has_faults_ = true;
    for (Duration at{}; at < kFaultyTime; at += random_.up_to(1s)) {
      clock_.after(at, [this] { submit(random_.between(1, 3)); });
    }
    for (Duration at{}; at < kFaultyTime; at += random_.up_to(5s)) {
      clock_.after(at, [this] { random_.chance(0.6) ? crash() : partition(); });
    }
    run_for(kFaultyTime);
  }

  // Once all is sound, each job that waits gets its turn, and then nothing is left.
  void expect_recovery() {
    loss_ = 0;
    has_faults_ = false;
    run_for(8s);
    const auto is_idle = [&](const Host& host) {
      return host.agent->origin().jobs().empty() && host.agent->lease_table().leases().empty() &&
             host.agent->view().free() == cluster_.capacity();
    };
    for (int second = 0; second < 300 && !std::ranges::all_of(hosts_, is_idle); ++second)
      run_for(1s);
    EXPECT_TRUE(std::ranges::all_of(hosts_, is_idle));
    for (const JobId id : accepted_) EXPECT_TRUE(placed_.contains(id) || released_.contains(id));
  }

  const std::string& violation() const { return violation_; }
  size_t placed() const { return placed_.size(); }

 private:
  struct Host {
    std::unique_ptr<Agent> agent;
    Buffer disk;
    Duration offset{};
    Time wake = kNever;
    bool side = false;
  };
  struct Promise {
    std::vector<Allocation> allocations;
    Time until;
  };

  // The clocks disagree, and run apart by up to 0.08%.
  Time local(AgentId id) const {
    return clock_.now() + hosts_[id].offset + clock_.now().time_since_epoch() * id / 10'000;
  }
  Time global(AgentId id, Time time) const {
    return clock_.now() + (time - local(id)) * 10'000 / (10'000 + id);
  }

  void run_for(Duration span) {
    for (const Time end = clock_.now() + span; violation_.empty() && clock_.step(end);) {
    }
  }

  void start(AgentId id) {
    Saved saved = decode_saved(hosts_[id].disk, cluster_, id).value();
    if (without_ == Without::kSavedLeases) saved.leases.clear();
    if (without_ == Without::kSavedJobs) saved.jobs.clear();
    hosts_[id].agent =
        std::make_unique<Agent>(cluster_, id, kTiming, random_.next(), saved, local(id));
    flush(id);
  }

  void crash() {
    const AgentId id = random_.below(hosts_.size());
    if (!hosts_[id].agent) return;
    hosts_[id].agent.reset();
    clock_.after(random_.up_to(random_.pick({100ms, 6000ms})), [this, id] { start(id); });
  }

  void partition() {
    for (Host& host : hosts_) host.side = random_.chance(0.5);
    clock_.after(random_.up_to(6s), [this] {
      for (Host& host : hosts_) host.side = false;
    });
  }

  void submit(uint32_t at_once) {
    for (; at_once != 0; --at_once) {
      Demand demand = gpus(random_.between(2, 6), random_.between(2, 9));
      demand.max_per_host = random_.between(1, 4);
      demand.policy = static_cast<Policy>(random_.below(4));
      demand.weights = static_cast<Weights>(random_.below(4));
      ++last_job_;
      const Submit spec{last_job_, fmt::format("job{}", last_job_), demand, 1s + random_.up_to(8s)};
      const AgentId origin = random_.below(hosts_.size());
      if (!serve(origin, spec)) continue;
      accepted_.push_back(spec.job);
      clock_.after(random_.up_to(6s), [=, this] { serve(origin, Renew{spec.job, 1, 4s}); });
      if (random_.chance(0.7)) clock_.after(random_.up_to(12s), [=, this] { release(spec.job); });
    }
  }

  // The user reaches one side of a partition, which need not be the origin's.
  void release(JobId job) {
    promises_.erase(job);
    released_.insert(job);
    const bool side = hosts_[random_.below(hosts_.size())].side;
    for (AgentId id = 0; id < hosts_.size(); ++id) {
      if (hosts_[id].side == side) serve(id, Release{job});
    }
  }

  bool serve(AgentId id, const Message& request) {
    if (!hosts_[id].agent) return false;
    hosts_[id].agent->serve(decode(encode(request), cluster_).value(), local(id));
    flush(id);
    return true;
  }

  void flush(AgentId id) {
    Host& host = hosts_[id];
    Outbox out;
    if (host.agent->flush(local(id), out)) {
      host.disk = encode(host.agent->saved());
      note_promises(id);
    }
    host.agent->take_events();
    for (const Outgoing& outgoing : out) {
      const auto message =
          std::make_shared<Message>(decode(encode(outgoing.message), cluster_).value());
      tamper(*message);
      if (outgoing.to == kNeighbours) {
        for (const AgentId to : cluster_.neighbours(id)) send(id, to, message);
      } else {
        send(id, outgoing.to, message);
      }
    }
    host.wake = kNever;
    wake(id, global(id, host.agent->deadline()) + 1us);
  }

  void wake(AgentId id, Time time) {
    if (hosts_[id].wake <= time) return;
    hosts_[id].wake = time;
    clock_.at(time, [this, id, time] {
      if (hosts_[id].agent && hosts_[id].wake == time) flush(id);
    });
  }

  void tamper(Message& message) const {
    if (auto* reply = std::get_if<LeaseReply>(&message); reply && without_ == Without::kRefusals) {
      reply->is_granted = true;
    }
    if (auto* request = std::get_if<LeaseRequest>(&message);
        request && without_ == Without::kLongerTerms) {
      request->term /= 2;
    }
  }

  void send(AgentId from, AgentId to, const std::shared_ptr<Message>& message) {
    if (hosts_[from].side != hosts_[to].side || random_.chance(loss_)) {
      if (auto* request = std::get_if<LeaseRequest>(&*message);
          request && without_ == Without::kEveryOwner) {
        const LeaseReply grant{request->attempt, request->step, true};
        clock_.after(1ms, [=, this] { deliver(to, from, grant); });
      }
      return;
    }
    // Some are so late that their attempt, or even their lease's term, is long over.
    const bool is_lease =
        !std::holds_alternative<Bids>(*message) && !std::holds_alternative<Readings>(*message);
    do {
      const bool is_late = has_faults_ && random_.chance(is_lease ? 0.15 : 0.02);
      clock_.after(random_.up_to(is_late ? 6s : kTiming.round),
                   [=, this] { deliver(from, to, *message); });
    } while (has_faults_ && random_.chance(is_lease ? 0.3 : 0.05));
  }

  void deliver(AgentId from, AgentId to, const Message& message) {
    Agent* const agent = hosts_[to].agent.get();
    if (agent == nullptr) return;
    if (std::holds_alternative<LeaseEnd>(message) && without_ == Without::kAttemptNumbers) {
      LeaseEnd latest;
      for (const Lease& lease : agent->lease_table().leases()) {
        if (lease.origin == from) latest.attempt = lease.attempt;
      }
      agent->receive(from, latest, local(to));
    }
    agent->receive(from, message, local(to));
    wake(to, clock_.now() + 10ms);
  }

  // From the placement that a user sees, but for the links between switches and the memory.
  std::vector<Allocation> promised_to(const SubmittedJob& job) const {
    std::vector<Allocation> allocations;
    for (const Share& share : job.placement.shares) {
      const NodeId host = cluster_.host(share.agent);
      allocations.push_back(
          {cluster_.of(host, Cluster::kGpus), share.slots * job.spec.demand.gpus});
      const Resource link = cluster_.network().ports(host)[0].link;
      const auto allocation = std::ranges::find(job.allocations, link, &Allocation::resource);
      EXPECT_TRUE(job.placement.shares.size() == 1 ||
                  (allocation != job.allocations.end() &&
                   allocation->amount >= job.spec.demand.min_rate_bps));
    }
    std::ranges::copy_if(job.allocations, std::back_inserter(allocations),
                         [&](const Allocation& allocation) {
                           return cluster_.is_link(allocation.resource) ||
                                  cluster_.kind_of(allocation.resource) != Cluster::kGpus;
                         });
    return allocations;
  }

  void note_promises(AgentId origin) {
    for (const auto& [id, job] : hosts_[origin].agent->origin().jobs()) {
      if (!job.is_placed || released_.contains(id)) continue;
      placed_.insert(id);
      promises_[id] = {promised_to(job), global(origin, job.until)};
    }
    std::erase_if(promises_, [&](const auto& each) { return each.second.until <= clock_.now(); });
    Free promised(cluster_.resources());
    for (const auto& [id, promise] : promises_) {
      for (const auto& [resource, amount] : promise.allocations) {
        promised[resource] += amount;
        if (promised[resource] > cluster_.capacity()[resource]) {
          violation_ = cluster_.describe(resource) + " is promised twice";
        }
      }
    }
  }

  const Cluster& cluster_;
  Without without_;
  sim::Random random_;
  sim::Scheduler clock_;
  std::vector<Host> hosts_;
  double loss_ = 0;
  bool has_faults_ = false;
  JobId last_job_ = 0;
  std::vector<JobId> accepted_;
  std::set<JobId> placed_;
  std::set<JobId> released_;
  std::map<JobId, Promise> promises_;
  std::string violation_;
};

#ifdef __SANITIZE_ADDRESS__
constexpr uint64_t kDefaultSeeds = 1;
#else
constexpr uint64_t kDefaultSeeds = 10;
#endif

uint64_t seeds() {
  const char* const given = std::getenv("WEIR_STORMS");
  return given != nullptr ? std::stoull(given) : kDefaultSeeds;
}

TEST(Faults, NothingIsEverPromisedTwiceAndAllIsFreeInTheEnd) {
  const Cluster cluster(leaf_spine(3, 3));
  size_t placed = 0;
  for (uint64_t seed = 0; seed < seeds() && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    FaultRun run(cluster, seed, Without::kNothing);
    run.inject_faults();
    placed += run.placed();
    run.expect_recovery();
    EXPECT_EQ(run.violation(), "");
  }
  EXPECT_GT(placed, 5 * seeds()) << "the fault runs let too few jobs through to prove anything";
}

class Safeguard : public testing::TestWithParam<Without> {};

TEST_P(Safeguard, TheFaultRunNoticesWhenItIsTakenOut) {
  const Cluster cluster(leaf_spine(3, 3));
  for (uint64_t seed = 0; seed < 50; ++seed) {
    FaultRun run(cluster, seed, GetParam());
    run.inject_faults();
    if (!run.violation().empty()) return;
  }
  FAIL() << "nothing was promised twice";
}

INSTANTIATE_TEST_SUITE_P(Faults, Safeguard,
                         testing::Values(Without::kSavedLeases, Without::kSavedJobs,
                                         Without::kRefusals, Without::kEveryOwner,
                                         Without::kAttemptNumbers, Without::kLongerTerms));

}  // namespace
}  // namespace weir::place
