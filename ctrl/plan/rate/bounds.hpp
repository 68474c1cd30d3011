// Upper bounds on the floor and the total, from a linear program over the jobs' rates alone. Its
// rows hold for every plan: the capacity of each cut, and the inequalities that dual prices prove.
#pragma once

#include <string>
#include <vector>

#include "ctrl/plan/model/problem.hpp"
#include "ctrl/plan/solve/program.hpp"

namespace weir::plan {

class RateBounds {
 public:
  explicit RateBounds(const Problem& problem);

  // Adds a row: at these prices, each unit of job j's rate costs at least costs[j], and all jobs
  // together cannot spend more than the price of all capacity.
  void learn(const Prices& prices, const std::vector<double>& costs);

  double floor() const { return floor_; }
  double total(double floor);
  // Says which resource limits floor(), for an error message.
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
