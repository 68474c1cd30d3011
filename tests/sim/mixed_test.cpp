// Every kind of job under every kind of trouble at once. A job gives right results or none, never
// hangs, and fails only if its troubles allow that.
#include <gtest/gtest.h>

#include <cstdlib>
#include <deque>
#include <iostream>
#include <map>

#include "dataplane/base/text.hpp"
#include "tests/sim/audit.hpp"
#include "tests/sim/echo.hpp"
#include "tests/sim/outage.hpp"
#include "tests/sim/program.hpp"

namespace weir::sim {
namespace {

using namespace std::chrono_literals;
using aggregate::Verdict;
using wire::Cause;

// What the seeds have exercised.
using Tally = std::map<std::string, uint64_t>;

constexpr uint32_t kMostTroubles = 4;
// So many of these in a row stay within the shortest lease and timeout.
constexpr Duration kBrief = 600ms;
// For all ranks to be members again at a switch that has restarted.
constexpr Duration kRejoin = 3s;

// One run of the job, and what befell it.
struct Run {
  explicit Run(JobPlan& job)
      : audit(job), compresses(std::ranges::any_of(job.workload->steps(), [](const auto& step) {
          return step.call.encoding != wire::Encoding::kNative;
        })) {}

  Audit audit;
  bool compresses;
  Ranks ranks;
  Rank* victim = nullptr;     // It died, ran out of memory, or froze until the others had ended.
  Rank* successor = nullptr;  // Of the victim, started alone.
  bool was_killed = false;    // All of it, to be started again.
  bool lost_a_tree = false;   // Not just for a brief cut.
  bool lost_every_tree = false;
  bool lost_every_switch = false;
  bool plans_in_ranks = false;     // At its start.
  bool has_standby_trees = false;  // The same.
  std::string story;               // Of its troubles, for whoever debugs the seed.
};

std::string name_of(const Rank& rank) { return fmt::format("rank {}", rank.model().settings.rank); }

class Ordeal : public Outage {
 public:
  Ordeal(Random seeded, const Wishes& wishes, Program& program, Tally& tally)
      : Outage(seeded, wishes), program_(program), tally_(tally), trees_(layout.trees.size()) {}

  void go_through() {
    if (random.chance(0.4)) echo_.emplace(*this, job.ranks[random.below(job.ranks.size())].host);
    add_stamps();
    run_job();
    if (testing::Test::HasFailure()) return;
    if (run().victim != nullptr && controller == nullptr && random.chance(0.7)) {
      regroup();
    } else if (run().was_killed || random.chance(0.15)) {
      ++tally_["reruns"];
      prepare(program_.next_run());
      run_job();
    }
    for (Run& each : runs_) {
      if (testing::Test::HasFailure()) return;
      if (each.victim != nullptr) each.victim->resume();
      cluster.run_until_exit(each.ranks);
      judge(each);
    }
    cluster.expect_nothing_left();
    for (const Verdict drop :
         {Verdict::kDuplicate, Verdict::kStaleEpoch, Verdict::kStaleSequence, Verdict::kWrongKey}) {
      uint64_t& count = tally_[fmt::format("packets dropped as {}", name(drop))];
      for (const Switch& each : cluster.switches()) count += each.count(drop);
    }
    uint64_t& zeros = tally_["packets of zeros"];
    for (const Switch& each : cluster.switches()) zeros += each.chunks_of_zeros();
  }

 private:
  // What is known of the switches of one tree, in whichever plan.
  struct TreeState {
    Scheduler::Action repair;  // While it is broken.
    bool has_a_dead_switch = false;
    bool is_broken_for_good = false;
    Time lost_until;  // The job cannot count on it before.
  };

  Run& run() { return runs_.back(); }
  Rank& any_rank() { return *ranks[random.below(ranks.size())]; }
  Duration moment() { return random.up_to(random.pick<Duration>({20us, 300us, 3ms})); }
  Duration brief_span() { return random.up_to(random.pick<Duration>({1ms, kBrief, kBrief})); }
  bool is_mid_call() const { return std::ranges::any_of(ranks, &Rank::is_in_a_call); }
  size_t lost_trees() const {
    size_t count = 0;
    for (size_t index = 0; index < trees_.size(); ++index) {
      const bool is_parted = layout.trees[index].root.needs_ranks() && ranks_apart_until_ == kNever;
      count += trees_[index].lost_until > cluster.now() || is_parted;
    }
    return count;
  }
  bool has_no_tree() const {
    const bool counts_on_ranks = has_rank_trees() && cluster.now() >= ranks_apart_until_;
    return !counts_on_ranks &&
           (lost_trees() == trees_.size() || !job.ranks[0].settings.has_switches());
  }

  std::string clock(Time time) const { return in_seconds(time - start_); }

  template <typename... Parts>
  void tell(fmt::format_string<Parts...> event, Parts&&... parts) {
    run().story += fmt::format("\n  {}: {}", clock(cluster.now()),
                               fmt::format(event, std::forward<Parts>(parts)...));
  }

  // The switches' ports stamp, and now and then lie.
  void add_stamps() {
    if (random.chance(0.5)) return;
    const bool lies = random.chance(0.4);
    ++tally_[lies ? "seeds with false stamps" : "seeds with true stamps"];
    for (const Node node : star.switches) {
      uplink(node).model.stamps = downlink(node).model.stamps = true;
      if (!lies || random.chance(0.3)) continue;
      Link& link = random.chance(0.5) ? uplink(node) : downlink(node);
      link.model.rewrites = [lie = Lie{random.below<uint8_t>(3)}, own = random.fork()](
                                Datagram& datagram) mutable { falsify_stamp(datagram, lie, own); };
    }
  }

  // The survivors go on as a new job, on the same hosts and switches.
  void regroup() {
    const Ranks survivors = without(ranks, run().victim->model().settings.rank);
    prepare(program_.next_run(static_cast<uint16_t>(survivors.size())));
    for (size_t rank = 0; rank < survivors.size(); ++rank) {
      job.ranks[rank].host = survivors[rank]->model().host;
      job.ranks[rank].settings.job += "/regrouped";
    }
    ++tally_["regroups"];
    run_job();
  }

  void run_job() {
    if (program_.kind() == Program::Kind::kQuorum) {
      for (RankModel& rank : job.ranks) rank.think = random.pick<Duration>({0s, 0s, 1ms, 20ms});
    }
    Rank* const sleeper = runs_.empty() ? nullptr : run().victim;
    runs_.emplace_back(job);
    run_into_call(random.pick({size_t{0}, any_call()}));
    run().ranks = ranks;
    run().plans_in_ranks =
        std::ranges::any_of(layout.trees, &Branch::needs_ranks, &Layout::Tree::root);
    run().has_standby_trees = std::ranges::count(layout.trees, 0, &Layout::Tree::share) != 0;
    if (random.chance(0.3)) take_the_memory();
    if (sleeper != nullptr) sleeper->resume();
    for (uint32_t left = random.between(1, kMostTroubles); left != 0; --left) {
      if (testing::Test::HasFailure() || std::ranges::all_of(ranks, &Rank::has_exited)) break;
      strike();
      if (left != 1) run_to_next_trouble();
    }

    Ranks living = ranks;
    std::erase(living, run().victim);
    if (run().successor != nullptr) living.push_back(run().successor);
    cluster.run_until_exit(living);
    run().lost_every_tree |= has_no_tree();
    for (TreeState& tree : trees_) {
      if (tree.repair) tree.repair();
      tree = {};
    }
    ranks_apart_until_ = {};
    ++runs_ended_;
  }

  // At any time, or just after a rank has made a call or begun a failover.
  void run_to_next_trouble() {
    const Rank& watched = any_rank();
    const size_t calls = watched.calls_made() + random.below(3U);
    const uint32_t failovers = random.chance(0.5) ? watched.failovers() : UINT32_MAX;
    const Time limit = cluster.now() + random.pick<Duration>({brief_span(), 1s, 1s});
    while (watched.calls_made() <= calls && watched.failovers() <= failovers &&
           !watched.has_exited() && cluster.scheduler().step(limit)) {
    }
    cluster.run_for(moment());
  }

  void strike() {
    if (random.chance(0.25)) remap_a_rank();
    if (random.chance(0.08)) pause_everything();
    if (has_rank_trees() && random.chance(0.3)) part_two_ranks();
    const uint32_t lot = random.below(100U);
    if (lot < 33) {
      cut_a_tree();
    } else if (lot < 63) {
      kill_a_switch();
    } else if (lot < 80) {
      freeze_a_rank();
    } else if (lot < 87) {
      replan();
    } else if (lot < 90) {
      restart_a_hosts_aggregator();
    } else if (lot < 97) {
      lose_a_rank();
    } else {
      kill_the_job();
    }
    run().lost_a_tree |= lost_trees() != 0;
    run().lost_every_switch |=
        lost_trees() == trees_.size() && job.ranks[0].settings.has_switches();
    // A controller's job waits for a new plan.
    if (controller == nullptr) run().lost_every_tree |= has_no_tree();
  }

  void soon(const Scheduler::Action& action) {
    cluster.scheduler().after(brief_span(), [this, action, ended = runs_ended_] {
      if (ended == runs_ended_) action();
    });
  }

  // Elastic trees are left with a window of one chunk, or a few.
  void take_the_memory() {
    tell("other trees reserve the switches' memory");
    for (size_t index = 0; index < star.switches.size(); ++index) {
      cluster.switches()[index].reserve_all_but(random.pick({0U, 0U, 20'000U, 200'000U}));
    }
    ++tally_["runs short of slot memory"];
  }

  void cut_a_tree() {
    const size_t index = any_tree();
    TreeState& tree = trees_[index];
    if (tree.repair || hops_of(index).empty()) return;
    tally_["hops cut mid-call"] += is_mid_call();
    const Hop hop = any_hop(index);
    tell("tree {} is cut from node {} to {}", index, hop.child, hop.parent->node());
    tree.repair = cut(hop);
    if (random.chance(0.25)) {
      tree.is_broken_for_good = true;
      tree.lost_until = kNever;
    } else {
      soon([this, index] { repair(index); });
    }
  }

  // A firewall comes between a rank and another's aggregator.
  void part_two_ranks() {
    Rank& rank = any_rank();
    Rank& root = any_rank();
    if (rank.blocks || root.aggregator() == nullptr) return;
    tally_["ranks parted mid-call"] += is_mid_call();
    tell("{} is cut from the aggregator of {}", name_of(rank), name_of(root));
    rank.blocks = [port = root.aggregator()->model().port](const Datagram& sent) {
      return sent.to.port == port;
    };
    if (random.chance(0.25)) {
      ranks_apart_until_ = kNever;
      run().lost_a_tree = true;
    } else {
      soon([&rank] { rank.blocks = nullptr; });
    }
  }

  void repair(size_t index) {
    tell("tree {} is repaired", index);
    std::exchange(trees_[index].repair, {})();
  }

  void kill_a_switch() {
    const size_t index = any_tree();
    TreeState& tree = trees_[index];
    if (tree.repair || hops_of(index).empty()) return;
    Switch& victim = *any_hop(index).parent;
    tell("the switch on node {} of tree {} dies", victim.node(), index);
    tree = {kill(victim), true, random.chance(0.15), kNever};
    if (tree.is_broken_for_good) return;
    tally_["switches restarted mid-call"] += is_mid_call();
    soon([this, index, &tree] {
      repair(index);
      tree.has_a_dead_switch = false;
      if (controller == nullptr) tree.lost_until = cluster.now() + kRejoin;
      if (random.chance(0.8)) replan();
    });
  }

  // Any tree may pass through it.
  void restart_a_hosts_aggregator() {
    if (controller == nullptr) return;
    const size_t host = random.below(ranks.size());
    tell("the aggregator beside rank {} restarts", host);
    kill(cluster.switches()[star.switches.size() + host])();
    for (TreeState& tree : trees_) tree.lost_until = kNever;
    soon([this] { replan(); });
  }

  void replan() {
    if (controller == nullptr) return;
    const Layout drawn = random.chance(0.5) ? layout : random_layout();
    Layout next;
    for (size_t index = 0; index < trees_.size(); ++index) {
      TreeState& tree = trees_[index];
      if (tree.has_a_dead_switch) continue;
      next.trees.push_back(layout.trees[index] = drawn.trees[index]);
      if (!tree.is_broken_for_good) tree.lost_until = {};
    }
    if (next.trees.empty()) return;
    next.trees[0].share = std::max<uint16_t>(next.trees[0].share, 1);
    ++tally_["new plans"];
    tell("a new plan has {} trees", next.trees.size());
    controller->replan(std::move(next));
  }

  void freeze_a_rank() {
    Rank& rank = any_rank();
    if (&rank == run().victim) return;
    tally_["ranks frozen mid-call"] += rank.is_in_a_call();
    tell("{} freezes", name_of(rank));
    rank.stop();
    frozen_until_ = cluster.now() + kBrief;
    soon([this, &rank] {
      tell("{} wakes", name_of(rank));
      rank.resume();
    });
  }

  void remap_a_rank() {
    Rank& rank = any_rank();
    tally_["ranks mapped anew mid-call"] += rank.is_in_a_call();
    tell("{} has a new address", name_of(rank));
    rank.remap(alias_of(rank.model().host, random.pick<uint8_t>({0, ++remaps_})), false);
  }

  // As when a scheduler suspends them all, for longer than any lease or timeout.
  void pause_everything() {
    if (run().victim != nullptr || lost_trees() != 0 || cluster.now() <= frozen_until_) return;
    tally_["pauses mid-call"] += is_mid_call();
    tell("every process is paused");
    for (Switch& each : cluster.switches()) each.stop();
    for (Rank* rank : ranks) rank->stop();
    cluster.run_for(25s);
    for (Switch& each : cluster.switches()) each.resume();
    for (Rank* rank : ranks) rank->resume();
  }

  void lose_a_rank() {
    Rank& rank = any_rank();
    if (run().victim != nullptr || rank.has_exited()) return;
    run().victim = &rank;
    if (random.chance(0.35)) {
      tell("{} will run out of memory", name_of(rank));
      rank.heap.fail_after(random.below(random.pick({4U, 40U})), random.pick({1U, 3U, UINT32_MAX}));
      return;
    }
    tell("{} is lost", name_of(rank));
    if (random.chance(0.3)) {
      ++tally_["ranks frozen for good"];
      rank.stop();
      return;
    }
    ++tally_["ranks killed"];
    rank.kill();
    // A job's only rank would rightly start a new run.
    if (ranks.size() == 1 || random.chance(0.5)) return;
    ++tally_["ranks restarted alone"];
    run().successor = cluster.launch({job.workload, {rank.model()}}).front();
  }

  void kill_the_job() {
    if (runs_.size() > 1 || run().victim != nullptr) return;
    run().was_killed = true;
    tell("all ranks are killed");
    for (Rank* rank : ranks) rank->kill();
  }

  // Each rank has checked its results as it got them, but for those of quorum calls.
  void judge(const Run& run) {
    SCOPED_TRACE(fmt::format("{} ranks on {}{} trees{}", run.ranks.size(), trees_.size(),
                             controller != nullptr ? " planned" : "",
                             (has_rank_trees() ? " and their own" : "") + run.story));
    run.audit.expect_right_results();
    for (Rank* rank : run.ranks) {
      if (!rank->has_failed()) continue;
      const bool may_blame_trees = run.lost_every_tree;
      const Cause cause = rank->failure().cause;
      SCOPED_TRACE(fmt::format("{} failed at {}: {}", name_of(*rank), clock(rank->outcome_at()),
                               rank->failure().reason));
      ASSERT_TRUE(may_blame_trees || run.victim != nullptr) << "nothing allows that";
      if (rank->heap.has_failed() && rank->failure().reason == host::kOutOfMemory) {
        ++tally_["ranks out of memory"];
        continue;
      }
      ASSERT_TRUE(cause == Cause::kPeer || cause == Cause::kSwitch || cause == Cause::kTimeout);
      // With a tree lost as well, either loss may be named.
      if (may_blame_trees || run.lost_a_tree || rank == run.victim) continue;
      expect_failure({rank}, {Cause::kPeer}, fmt::format("(^|[^y] ){}[ ,]", name_of(*run.victim)),
                     kNever);
    }
    if (run.successor != nullptr) {
      ASSERT_TRUE(run.successor->joined_at() == kNever) << "a new process took an old one's place";
    }
    if (std::ranges::all_of(run.ranks, &Rank::has_succeeded)) run.audit.expect_balance();
    count(run);
  }

  void count(const Run& run) {
    const bool has_finished = std::ranges::all_of(run.ranks, &Rank::has_succeeded);
    const bool is_viable = !run.lost_every_tree && run.victim == nullptr && !run.was_killed;
    uint32_t failovers = 0;
    for (const Rank* rank : run.ranks) {
      failovers = std::max(failovers, rank->failovers());
      tally_["results checked"] += rank->calls_finished();
    }
    uint64_t short_calls = 0;
    for (const auto& [step, call] : run.audit.calls()) {
      short_calls += call.quorum.contributors < run.ranks.size();
    }
    ++tally_["runs"];
    tally_["runs that kept all ranks and a tree"] += is_viable;
    tally_["runs that finished"] += has_finished;
    tally_["runs that finished with no switch"] +=
        has_finished && !job.ranks[0].settings.has_switches();
    tally_["runs that outlived every switch"] +=
        has_finished && run.lost_every_switch && has_rank_trees();
    tally_["runs that finished after a failover"] += has_finished && failovers != 0;
    tally_["runs that finished after a failover and a short call"] +=
        has_finished && failovers != 0 && short_calls != 0;
    tally_["runs that finished after a failover, with segments"] +=
        has_finished && failovers != 0 && run.ranks[0]->segments() != 0;
    tally_["runs that finished after a failover, with a plan in ranks"] +=
        has_finished && failovers != 0 && run.plans_in_ranks;
    tally_["runs that finished after a failover, with standby trees"] +=
        has_finished && failovers != 0 && run.has_standby_trees;
    tally_["runs that finished after a failover, with compression"] +=
        has_finished && failovers != 0 && run.compresses;
    tally_["runs that finished after a failover, with threads"] +=
        has_finished && failovers != 0 && run.ranks[0]->model().threads > 1;
    tally_["segments"] += run.ranks[0]->segments();
    const bool has_failed = std::ranges::any_of(run.ranks, &Rank::has_failed);
    tally_["runs that failed"] += has_failed;
    tally_["calls closed short"] += short_calls;
  }

  const Time start_ = cluster.now();
  Program& program_;
  Tally& tally_;
  std::vector<TreeState> trees_;
  std::optional<Echo> echo_;
  std::deque<Run> runs_;
  size_t runs_ended_ = 0;
  uint8_t remaps_ = 0;
  Time ranks_apart_until_;
  Time frozen_until_;  // By then every rank that froze has woken.
};

// Passing would mean little if troubles missed the calls, or excused most failures.
void expect_a_real_mix(Tally tally) {
  const Tally least_in_100_seeds = {
      {"calls closed short", 100},
      {"hops cut mid-call", 30},
      {"new plans", 20},
      {"packets dropped as duplicate", 100},
      {"packets dropped as stale_epoch", 100},
      {"packets dropped as stale_sequence", 100},
      {"packets dropped as wrong_key", 20},
      {"packets of zeros", 500},
      {"pauses mid-call", 5},
      {"ranks frozen for good", 1},
      {"ranks frozen mid-call", 15},
      {"ranks killed", 4},
      {"ranks mapped anew mid-call", 15},
      {"ranks out of memory", 2},
      {"ranks parted mid-call", 8},
      {"ranks restarted alone", 2},
      {"regroups", 1},
      {"reruns", 10},
      {"runs that finished after a failover", 25},
      {"runs that finished after a failover and a short call", 8},
      {"runs that finished after a failover, with a plan in ranks", 2},
      {"runs that finished after a failover, with compression", 12},
      {"runs that finished after a failover, with segments", 4},
      {"runs that finished after a failover, with standby trees", 2},
      {"runs that finished after a failover, with threads", 10},
      {"runs that finished with no switch", 4},
      {"runs that outlived every switch", 3},
      {"runs that kept all ranks and a tree", 60},
      {"runs short of slot memory", 20},
      {"seeds with false stamps", 10},
      {"seeds with true stamps", 15},
      {"segments", 50},
      {"switches restarted mid-call", 25}};
  EXPECT_GE(tally["seeds with a call of 1 MiB"], tally["seeds"] / 1000);
  for (const auto& [what, least] : least_in_100_seeds) {
    EXPECT_GE(100 * tally[what], least * tally["seeds"]) << what;
  }
}

TEST(Mixed, NoWrongBitAndNoHang) {
  Tally tally;
  for_each_seed(1000, [&](Random random) {
    Program program(random.fork());
    using enum Fabric::RankTrees;
    const auto rank_trees =
        random.pick({kOff, kOff, kOff, kOff, kOff, kBeside, kBeside, kBeside, kBeside, kAlone});
    const Fabric::Wishes wishes{
        .is_planned = rank_trees != kAlone && random.chance(0.6),
        .trees = rank_trees == kAlone ? 1 : random.pick({1U, 2U, 2U, 3U}),
        .most_world = program.has_a_large_call() ? uint16_t{3}
                                                 : random.pick<uint16_t>({4, Scenario::kMostRanks}),
        .hosts_refuse = random.chance(0.5),
        .add_calls =
            [&](Fabric& fabric, Workload& workload) {
              program.write_first_run(workload, fabric.chunk_bytes);
            },
        .is_reproducible = program.kind() == Program::Kind::kReproducible,
        .rank_trees = rank_trees,
        .has_any_plans = true};
    Ordeal(random, wishes, program, tally).go_through();
    ++tally["seeds"];
    tally["seeds with a call of 1 MiB"] += program.has_a_large_call();
  });
  for (const auto& [what, count] : tally) std::cout << count << '\t' << what << '\n';
  // In a long run, some range would miss a threshold by chance.
  const bool is_usual = std::getenv("WEIR_SIM_SEEDS") == nullptr && tally["seeds"] >= 500;
  if (!HasFailure() && is_usual) expect_a_real_mix(tally);
}

}  // namespace
}  // namespace weir::sim
