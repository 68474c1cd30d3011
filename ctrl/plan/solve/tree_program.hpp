// One tree as columns and rows of an integer program. Its inner nodes are chosen among candidates,
// which are numbered from 0.
#pragma once

#include <cstdint>
#include <vector>

#include "ctrl/plan/solve/program.hpp"

namespace weir::plan {

// An infinite cost forbids the choice.
struct TreeCosts {
  std::vector<std::vector<double>> from_bunch;  // For a bunch of workers to send to a candidate.
  std::vector<std::vector<double>> between;     // For one candidate to send to another.
  std::vector<double> to_open, as_root;
};

class TreeProgram {
 public:
  // A program with more columns than this is not worth starting.
  static constexpr double kMostSize = 300'000;
  static double size(size_t bunches, size_t candidates, bool chain);

  // Without `chain`, a candidate sends only to the root.
  TreeProgram(Program& program, const TreeCosts& costs, bool chain);

  int open_column(size_t candidate) const { return open_[candidate]; }
  // Each gives candidates' numbers; UINT32_MAX for none.
  uint32_t root(const std::vector<double>& values) const;
  std::vector<uint32_t> parents_of_bunches(const std::vector<double>& values) const;
  std::vector<uint32_t> parents_of_sites(const std::vector<double>& values) const;

 private:
  using Columns = std::vector<int>;  // By candidate; -1 where the choice is forbidden.

  void require_way_to_root(Program& program, const Columns& first_hop) const;

  Columns open_, root_;
  std::vector<Columns> bunch_sends_, candidate_sends_;
};

}  // namespace weir::plan
