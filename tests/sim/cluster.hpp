// Switches and ranks on a network, and the checks that hold whatever happens to them.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "tests/sim/controller.hpp"
#include "tests/sim/rank.hpp"
#include "tests/sim/switch.hpp"

namespace weir::sim {

// A job before its launch, for a scenario to alter.
struct JobPlan {
  std::shared_ptr<const Workload> workload;
  std::vector<RankModel> ranks;
};

using Ranks = std::vector<Rank*>;

// The job is to join this controller, and no switch.
void place_under(const Controller& controller, JobPlan& job);

// Its ranks are to root trees too, with the limits that they have towards their first switch.
void give_rank_trees(JobPlan& job);
// Also, its one switch is only the rendezvous.
void take_switch_as_rendezvous(JobPlan& job);

class Cluster {
 public:
  explicit Cluster(Random random) : random_(random), network_(scheduler_, random_.fork()) {}

  Network& network() { return network_; }
  Scheduler& scheduler() { return scheduler_; }
  Time now() const { return scheduler_.now(); }
  std::deque<Switch>& switches() { return switches_; }

  Switch& add_switch(Node node, const SwitchModel& model);
  Controller& add_controller(Node node, uint32_t chunk_bytes, const Layout& layout);
  // Counted at each aggregator.
  uint32_t trees_running();
  // With one rank on each of the first hosts, and a tree on every switch.
  JobPlan plan(const std::string& name, Workload workload, const std::vector<Node>& hosts) const;
  Ranks launch(const JobPlan& plan);

  // Both end early once the test has failed. The second fails it if a rank hangs.
  void run_for(Duration span);
  void run_until_exit(const Ranks& ranks);
  // Lets every lease run out, and checks that the switches then hold nothing.
  void expect_nothing_left();

 private:
  Random random_;
  Scheduler scheduler_;
  Network network_;
  std::deque<Switch> switches_;
  std::deque<Controller> controllers_;
  std::deque<Rank> ranks_;
};

}  // namespace weir::sim
