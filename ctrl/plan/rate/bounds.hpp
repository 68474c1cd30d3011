// What no plan can beat. It is a linear program over the jobs' rates alone, whose rows every plan
// must keep: the capacity of each cut, and any that prices prove.
#pragma once

#include <string>
#include <vector>

#include "ctrl/plan/model/problem.hpp"
#include "ctrl/plan/solve/program.hpp"

namespace weir::plan {

class RateBounds {
 public:
  explicit RateBounds(const Problem& problem);

  // No tree of job j is cheaper than costs[j], and all capacity together is worth only so much.
  void learn(const Prices& prices, const std::vector<double>& costs);

  double floor() const { return floor_; }
  double total(double floor);
  // What sets floor(), as a clause.
  std::string explain_floor() const;

 private:
  void add(const Program::Terms& rates, double capacity, const std::string& what);

  const Problem& problem_;
  Program program_;  // Column j is job j's rate.
  double floor_ = kInfinity;
  std::string limit_;
  std::vector<int> limited_;
};

}  // namespace weir::plan
