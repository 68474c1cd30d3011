// GOAT's linear relaxation of the one-level problem, with each item's root given.
#pragma once

#include <vector>

#include "ctrl/plan/traffic/assignment.hpp"

namespace weir::plan {

struct Relaxation {
  struct Fraction {
    Site site;
    double value;
  };

  std::vector<std::vector<Fraction>> helpers;  // By item.
  double bound = 0;                            // In bytes, for one level and those roots.
};

Relaxation relax(const Model& model, const Assignment& roots);
// The bound for chains and those roots: the same, with each helper sending only to its neighbour.
double relax_chained(const Model& model, const Assignment& roots);

}  // namespace weir::plan
