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
    kFloor,  // Up to the one that is wanted.
    kTotal,  // At the floor of the last solve.
    kBoth,   // The floor weighs far more. One solve, but not exact.
  };

  // Each job starts with its layout, which the program takes as a whole.
  Pool(const Problem& problem, const std::vector<Layout>& layouts);

  // False if the job has a tree with the same load.
  bool add(uint32_t job, const Layout& layout);
  void aim(Goal goal);
  void solve();

  // Of the last solve.
  Score score() const;
  Prices prices() const;
  std::vector<double> used() const;  // By resource.
  double worth(uint32_t job) const;  // A tree that costs less would help.
  std::vector<const Tree*> trees_in_use(uint32_t job) const;
  double work() const { return program_.work(); }

  // What the program charges besides, so that of equal trees it takes the short and shallow.
  const Prices& tolls() const { return tolls_; }

  // The best rates that it finds with no more trees than `most`, nor than a job may have, and with
  // none under `least_share` of its job's rate. It drops the slowest trees step by step.
  Rated trimmed(uint32_t most, double least_share);
  // The same by integer programming.
  Rated chosen(double seconds);
  // Sets aside the trees that have no rate, until add() brings one again. Later solves are quicker.
  void retire_idle();
  // Lets the program use the trees again that those two dropped.
  void open_all();

 private:
  struct Column {
    Layout layout;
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
  Prices tolls_;
};

}  // namespace weir::plan
