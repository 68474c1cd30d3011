// Jobs that must fail: in time, on every rank, naming the cause, and with no wrong result.
#include <gtest/gtest.h>

#include "dataplane/base/text.hpp"
#include "tests/sim/scenario.hpp"

namespace weir::sim {
namespace {

using namespace std::chrono_literals;
using wire::Cause;
using wire::Collective;

// For calls that were still finishing, and for the news to get through a lossy network.
constexpr Duration kSlack = 2s;

// A job that cannot finish, because one of its ranks never makes the last call.
class Accident : public Scenario {
 public:
  explicit Accident(Random seeded, const Options& options = {.least_world = 2})
      : Scenario(seeded, options),
        job(random_job("job")),
        victim(random.below(job.ranks.size())),
        step(random.below(job.workload->steps().size() - 1)) {
    model().calls = job.workload->steps().size() - 1;
    model().leaves = false;
  }

  RankModel& model() { return job.ranks[victim]; }
  Ranks survivors() const { return without(ranks, victim); }
  // The victim as the cause, not as the one who reported it.
  std::string blame() const { return fmt::format("(^|[^y] )rank {}[ ,]", victim); }

  std::vector<Cause> causes_of_a_bad_path() const {
    if (star.switches.size() == 1) return {Cause::kTimeout};
    return {Cause::kTimeout, Cause::kPeer};
  }

  // How long a process may seem alive after its death, through packets that come very late.
  Duration afterlife() {
    const LinkModel& link = uplink(star.hosts[0]).model;
    return link.ghost == 0 ? 0s : 2 * link.ghost_span;
  }

  // Launches the job, and runs until `action` has struck, up to `delay` after a call of the victim.
  void strike(const Scheduler::Action& action, Duration delay = 300us) {
    model().on_call = [this, action, delay](size_t current) {
      if (current != step) return;
      cluster.scheduler().after(random.up_to(delay), [this, action] {
        struck_at = cluster.now();
        action();
      });
    };
    ranks = cluster.launch(job);
    const Time limit = cluster.now() + 60s;
    while (struck_at == kNever) ASSERT_TRUE(cluster.scheduler().step(limit));
  }

  // A rank that is still joining would just go on with a new switch.
  void wait_for_joins() {
    while (std::ranges::count(ranks, kNever, &Rank::joined_at) != 0) cluster.run_for(1ms);
    struck_at = cluster.now();
  }

  void expect(const Ranks& which, const std::vector<Cause>& causes, const std::string& reason,
              Duration within) {
    cluster.run_until_exit(which);
    expect_failure(which, causes, reason, struck_at + within + afterlife() + kSlack);
  }

  void expect_a_new_run_to_work() {
    const Ranks again = cluster.launch(random_job("job"));
    const Time start = cluster.now();
    cluster.run_until_exit(again);
    expect_success(again);
    EXPECT_TRUE(again[0]->joined_at() < start + 1s + afterlife() + kSlack);
  }

  JobPlan job;
  const size_t victim;
  const size_t step;
  Ranks ranks;
  Time struck_at = kNever;
};

void for_each_accident(const std::function<void(Accident&)>& test) {
  for_each_seed(40, [&](Random random) {
    Accident accident(random);
    test(accident);
    accident.cluster.expect_nothing_left();
  });
}

TEST(Failures, ARankIsKilled) {
  for_each_accident([](Accident& a) {
    a.strike([&] { a.ranks[a.victim]->kill(); });
    a.expect(a.survivors(), {Cause::kPeer}, a.blame() + ".*silent", std::min(a.lease, a.timeout));
    a.expect_a_new_run_to_work();
  });
}

TEST(Failures, ARankIsKilledAndItsPortCloses) {
  for_each_accident([](Accident& a) {
    a.strike([&] {
      a.ranks[a.victim]->kill();
      for (Switch& each : a.cluster.switches()) each.close_port(a.model().host);
    });
    a.expect(a.survivors(), {Cause::kPeer}, a.blame() + "died", 0s);
  });
}

TEST(Failures, ARankIsStoppedAndWakesTooLate) {
  for_each_accident([](Accident& a) {
    a.strike([&] { a.ranks[a.victim]->stop(); });
    a.expect(a.survivors(), {Cause::kPeer}, a.blame() + ".*stopped", std::min(a.lease, a.timeout));
    a.expect_a_new_run_to_work();
    a.cluster.run_for(a.random.up_to(2 * a.lease));
    a.ranks[a.victim]->resume();
    a.struck_at = a.cluster.now();
    a.expect({a.ranks[a.victim]}, {Cause::kPeer, Cause::kSwitch, Cause::kTimeout}, ".", 0s);
  });
}

TEST(Failures, ARankIsRestartedAlone) {
  for_each_accident([](Accident& a) {
    a.strike([&] { a.ranks[a.victim]->kill(); });
    a.model().on_call = nullptr;
    const Ranks again = a.cluster.launch({a.job.workload, {a.model()}});
    a.expect(a.survivors(), {Cause::kPeer}, a.blame(), std::min(a.lease, a.timeout));
    a.expect(again, {Cause::kTimeout}, "rank [0-9].* never joined", a.timeout);
  });
}

TEST(Failures, AllRanksAreKilledAndRestartedOnAFullSwitch) {
  for_each_seed(40, [](Random random) {
    Accident a(random, {.adjust_switch = [](SwitchModel& model) { model.policy.max_jobs = 1; }});
    a.strike([&] {
      for (Rank* rank : a.ranks) rank->kill();
    });
    a.cluster.run_for(a.afterlife());
    a.expect_a_new_run_to_work();
    a.cluster.expect_nothing_left();
  });
}

TEST(Failures, ARankAborts) {
  for_each_accident([](Accident& a) {
    a.strike([&] { a.ranks[a.victim]->abort("out of memory"); });
    a.expect(a.survivors(), {Cause::kPeer}, a.blame() + "aborted.*out of memory", 0s);
    a.expect({a.ranks[a.victim]}, {Cause::kAborted}, "out of memory", 0s);
    a.expect_a_new_run_to_work();
  });
}

TEST(Failures, ARankLeavesEarly) {
  for_each_accident([](Accident& a) {
    a.model().calls = a.step + 1;
    a.model().leaves = true;
    a.strike([] {});
    a.expect(a.survivors(), {Cause::kPeer}, a.blame() + "left the job", 0s);
    a.cluster.run_until_exit(a.ranks);
  });
}

TEST(Failures, ARankNeverMakesTheCall) {
  for_each_accident([](Accident& a) {
    a.model().calls = a.step + 1;
    a.strike([] {});
    a.expect(a.ranks, {Cause::kTimeout}, a.blame() + ".*has not made the call", a.timeout);
  });
}

// Another call that fits the same buffers.
wire::Call disagree_with(wire::Call call, uint16_t world, Random& random) {
  const wire::Call agreed = call;
  while (describe(call) == describe(agreed)) {
    call = agreed;
    switch (random.below(6)) {
      case 0:
        call.count = random.pick({call.count / 2, call.count - std::min<uint64_t>(call.count, 1)});
        break;
      case 1:
        call.dtype = random.pick({wire::Dtype::kI8, wire::Dtype::kU8});
        break;
      case 2:
        call.op = random.pick({wire::Op::kSum, wire::Op::kAvg});
        break;
      case 3:
        call.root = random.below(world);
        break;
      case 4:
        call.encoding = wire::Encoding{random.below<uint8_t>(wire::kEncodingNames.size())};
        break;
      default:
        call.collective = random.pick({Collective::kAllreduce, Collective::kBroadcast});
    }
    if (!can_encode(call, call.encoding)) call.encoding = wire::Encoding::kNative;
  }
  return call;
}

TEST(Failures, RanksDisagreeOnACall) {
  for_each_seed(150, [](Random random) {
    Accident a(random);
    const wire::Call agreed = a.job.workload->steps()[a.step].call;
    const wire::Call other = disagree_with(agreed, a.job.workload->world(), a.random);
    a.model().wrong_calls[a.step] = other;
    a.strike([] {});
    a.expect(a.ranks, {Cause::kMismatch}, fmt::format("disagree on call {}:", a.step + 1), 0s);
    for (const Rank* rank : a.ranks) {
      const std::string& reason = rank->failure().reason;
      EXPECT_NE(reason.find(describe(agreed)), std::string::npos) << reason;
      EXPECT_NE(reason.find(fmt::format("rank {} called {}", a.victim, describe(other))),
                std::string::npos)
          << reason;
      EXPECT_LE(rank->calls_finished(), a.step);
    }
    a.cluster.expect_nothing_left();
  });
}

TEST(Failures, TheOnlySwitchRestarts) {
  for_each_seed(40, [](Random random) {
    Accident a(random, {.least_world = 2, .switches = 1});
    Switch& target = a.cluster.switches()[0];
    const Duration outage = a.random.up_to(1s);
    a.strike([] {});
    a.cluster.run_for(a.random.pick<Duration>({0s, 1s}));
    a.wait_for_joins();
    target.kill();
    a.cluster.run_for(outage);
    target.start();
    a.expect(a.ranks, {Cause::kSwitch}, "restarted", outage);
    a.expect_a_new_run_to_work();
    a.cluster.expect_nothing_left();
  });
}

TEST(Failures, EverySwitchDies) {
  for_each_accident([](Accident& a) {
    a.strike([] {});
    a.wait_for_joins();
    for (Switch& each : a.cluster.switches()) each.kill();
    for (const Node node : a.star.switches) {
      a.expect(a.ranks, {Cause::kSwitch},
               "switch at " + to_string(address_of(node)) + ":4800 has been silent", a.lease);
    }
  });
}

TEST(Failures, AnOperatorEndsTheJob) {
  for_each_accident([](Accident& a) {
    jobs::Registry& registry = a.cluster.switches()[0].registry();
    a.strike([&] {
      for (const jobs::JobView& job : registry.jobs(a.cluster.now())) {
        registry.abort(job.id, "maintenance", a.cluster.now());
      }
    });
    a.expect(a.ranks, {Cause::kSwitch}, "maintenance", 0s);
  });
}

TEST(Failures, TheDataPathIsBlocked) {
  for_each_accident([](Accident& a) {
    const Node host = a.model().host;
    Link& link = a.random.chance(0.5) ? a.uplink(host) : a.downlink(host);
    a.model().calls = SIZE_MAX;
    a.model().on_call = [&](size_t step) {
      if (step != 0) return;
      a.struck_at = a.cluster.now();
      link.model.blocks = is_data;
    };
    a.ranks = a.cluster.launch(a.job);
    // With enough calls in flight, a rank that gets no results still gives the others all theirs.
    // If it has another tree to try, it then finds that they have left.
    a.cluster.run_until_exit({a.ranks[a.victim]});
    a.expect({a.ranks[a.victim]}, a.causes_of_a_bad_path(), a.blame(), a.timeout);
    a.cluster.run_until_exit(a.ranks);
    std::erase_if(a.ranks, [](const Rank* rank) { return rank->has_succeeded(); });
    a.expect(a.ranks, a.causes_of_a_bad_path(), a.blame() + ".*(blocked|has not made the call)",
             a.timeout);
  });
}

TEST(Failures, ALinksMtuShrinksAfterTheJoin) {
  for_each_accident([](Accident& a) {
    Workload workload(a.job.workload->world(), false, a.random.fork());
    workload.add({.count = 20'000, .dtype = wire::Dtype::kU8});
    a.job.workload = std::make_shared<Workload>(std::move(workload));
    a.model().calls = SIZE_MAX;
    const Node host = a.model().host;
    for (RankModel& rank : a.job.ranks) rank.first_call_delay = 2s;
    a.ranks = a.cluster.launch(a.job);
    a.wait_for_joins();
    a.struck_at += 2s;
    (a.random.chance(0.5) ? a.uplink(host) : a.downlink(host)).model.mtu = 350;
    a.cluster.run_until_exit(a.ranks);
    a.expect({a.ranks[a.victim]}, a.causes_of_a_bad_path(), a.blame() + ".*MTU", a.timeout);
    std::erase_if(a.ranks, [](const Rank* rank) { return rank->has_succeeded(); });
    a.expect(a.ranks, a.causes_of_a_bad_path(), a.blame() + ".*(MTU|loses its packets)", a.timeout);
  });
}

TEST(Joining, ARankIsMissing) {
  for_each_accident([](Accident& a) {
    a.job.ranks.erase(a.job.ranks.begin() + static_cast<ptrdiff_t>(a.victim));
    a.struck_at = a.cluster.now();
    a.expect(a.cluster.launch(a.job), {Cause::kTimeout}, a.blame() + "never joined", a.timeout);
    a.expect_a_new_run_to_work();
  });
}

TEST(Joining, ARankHearsNothing) {
  for_each_accident([](Accident& a) {
    a.downlink(a.model().host).model.blocks = [](const Datagram&) { return true; };
    a.struck_at = a.cluster.now();
    a.ranks = a.cluster.launch(a.job);
    a.expect({a.ranks[a.victim]}, {Cause::kSwitch}, "did not answer", a.timeout);
    a.expect(a.survivors(), {Cause::kTimeout, Cause::kSwitch}, fmt::format("rank {}", a.victim),
             a.timeout);
  });
}

TEST(Joining, TwoProcessesClaimOneRank) {
  for_each_accident([](Accident& a) {
    a.model().settings.rank = static_cast<uint16_t>((a.victim + 1) % a.job.ranks.size());
    a.struck_at = a.cluster.now();
    a.expect(a.cluster.launch(a.job), {Cause::kMismatch},
             fmt::format("two processes claim rank {}", a.model().settings.rank), 1s);
    a.expect_a_new_run_to_work();
  });
}

TEST(Joining, ARunIsKilledWhileItForms) {
  for_each_accident([](Accident& a) {
    a.job.ranks.pop_back();
    a.ranks = a.cluster.launch(a.job);
    a.cluster.run_for(a.random.up_to(1s));
    for (Rank* rank : a.ranks) rank->kill();
    a.expect_a_new_run_to_work();
  });
}

TEST(Joining, MoreJobsThanMemory) {
  for_each_seed(40, [](Random random) {
    Scenario scenario(random, {.adjust_switch = [](SwitchModel& model) {
                        model.policy.memory_bytes =
                            24 * model.lanes * wire::slot_bytes(model.policy.max_chunk_bytes);
                      }});
    std::vector<Ranks> jobs;
    for (int index = 0; index < 5; ++index) {
      jobs.push_back(scenario.cluster.launch(scenario.random_job(fmt::format("job {}", index))));
    }
    const Time deadline = scenario.cluster.now() + kSlack;
    for (const Ranks& ranks : jobs) {
      scenario.cluster.run_until_exit(ranks);
      if (ranks[0]->has_failed()) {
        expect_failure(ranks, {Cause::kRefused}, "the switch is full", deadline);
      } else {
        expect_success(ranks);
      }
    }
    scenario.cluster.expect_nothing_left();
  });
}

}  // namespace
}  // namespace weir::sim
