// One job on several trees, made up from a seed: planned and deep, or one for each switch.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tests/sim/controller.hpp"
#include "tests/sim/scenario.hpp"

namespace weir::sim {

class Fabric : public Scenario {
 public:
  // kAlone is for a job that is not planned and has one tree, whose switch is then the rendezvous.
  enum class RankTrees : uint8_t { kOff, kBeside, kAlone };

  struct Wishes {
    bool is_planned = true;
    uint32_t trees = 0;  // Or any number up to three.
    uint16_t least_world = 2;
    uint16_t most_world = kMostRanks;
    uint32_t calls = 0;             // Or any number, often enough for a sync.
    uint32_t large_call_bytes = 0;  // Of one more call: a float sum in place.
    bool is_calm = false;
    bool hosts_refuse = false;
    // In place of the random calls.
    std::function<void(Fabric&, Workload&)> add_calls;
    std::optional<bool> is_reproducible;  // Or some jobs with random calls are.
    RankTrees rank_trees = RankTrees::kOff;
    // Plans may have standby trees, and sum in ranks that have aggregators.
    bool has_any_plans = false;
  };

  Fabric(Random seeded, const Wishes& wishes);

  // Each tree has switches of its own, and shares those on the hosts.
  Layout random_layout();
  // Makes `job` a new run, with new habits and a controller of its own.
  void prepare(Workload workload);
  void launch();
  // Launches the job, and runs until shortly after some rank has made this call.
  void run_into_call(size_t step);
  void expect_to_finish();

  size_t call_count() const { return job.workload->steps().size(); }

  // A reproducible job has none under a controller.
  bool has_rank_trees() const {
    return rank_trees_ != RankTrees::kOff && !(is_planned_ && reproducible_);
  }

  Layout layout;
  JobPlan job;
  Ranks ranks;
  Controller* controller = nullptr;  // Of a planned job.

 private:
  Branch random_grouping(std::vector<uint16_t> members, uint32_t levels);
  Branch random_grouping();
  void place(Branch& branch, size_t tree, const Switch* parent);
  void move_into_ranks(Branch& branch, double odds);

  void add_rank_trees();

  const bool is_planned_;
  const RankTrees rank_trees_;
  const bool has_any_plans_;
  const uint16_t world_;
  const bool reproducible_;
  const bool plans_in_ranks_;
  Branch grouping_;  // Of every tree, in a reproducible job.
};

}  // namespace weir::sim
