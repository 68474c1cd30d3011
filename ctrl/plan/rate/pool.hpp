// The linear program that shares the fabric among a growing pool of trees.
#pragma once

#include <vector>

#include "ctrl/plan/rate/score.hpp"

namespace weir::plan {

struct Rated {
  std::vector<JobPlan> jobs;  // In the problem's order.
  Score score;
};

class Pool {
 public:
  enum class Goal {
    kFloor,  // Maximise the floor, up to the wanted one.
    kTotal,  // Maximise the total, at the floor of the last solve.
    kBoth,   // A weighted sum in which the floor dominates. It takes one solve, but is inexact.
  };

  // Each job starts with its mix, which the program takes as a whole.
  Pool(const Problem& problem, const std::vector<TreeMix>& mixes);

  // False if the job has a tree with the same load.
  bool add(uint32_t job, const TreeMix& mix);
  void aim(Goal goal);
  void solve();

  // The results of the last solve.
  Score score() const;
  Prices prices() const;
  std::vector<double> used() const;     // By resource.
  double job_dual(uint32_t job) const;  // A tree that costs less than this would help.
  std::vector<const Tree*> trees_in_use(uint32_t job) const;
  double work() const { return program_.work(); }

  // Small extra costs, which break ties in favour of short and shallow trees.
  const Prices& penalties() const { return penalties_; }

  // The best rates that it finds with no more trees than `most`, nor than a job may have, and with
  // none under `least_share` of its job's rate. It drops the slowest trees step by step.
  Rated trimmed(uint32_t most, double least_share);
  // The same by integer programming.
  Rated chosen(double seconds);
  // Disables the trees that have no rate, to speed up later solves. add() can enable one again.
  void retire_idle();
  // Enables the trees that trimmed() or chosen() dropped.
  void open_all();

 private:
  struct Column {
    TreeMix mix;
    Load load;
    int index;
    bool is_retired = false;
  };

  double cost(const Column& column) const;
  double rate(const Column& column) const;
  bool trim(uint32_t job, uint32_t most, double least_share);
  void close_idle(uint32_t job);
  Rated settle();

  const Problem& problem_;
  Program program_;  // Row j says that job j is at the floor or above.
  int floor_column_;
  Goal goal_ = Goal::kFloor;
  std::vector<int> rows_;  // By resource; -1 until a tree uses it.
  std::vector<std::vector<Column>> columns_;
  Prices penalties_;
};

}  // namespace weir::plan
