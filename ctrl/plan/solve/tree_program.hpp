// One tree as columns and rows of an integer program. Its inner nodes are chosen among candidates,
// which are numbered from 0.
#pragma once

#include <cstdint>
#include <vector>

#include "ctrl/plan/solve/program.hpp"

namespace weir::plan {

// An infinite cost forbids the choice.
struct TreeCosts {
  std::vector<std::vector<double>> from_terminal;  // For a terminal to send to a candidate.
  std::vector<std::vector<double>> between;        // For one candidate to send to another.
  std::vector<double> to_open, as_root;
};

class TreeProgram {
 public:
  // A program with more columns than this is not worth starting.
  static constexpr double kMostSize = 300'000;
  static double size(size_t terminals, size_t candidates, bool chain);

  // Without `chain`, a candidate sends only to the root.
  TreeProgram(Program& program, const TreeCosts& costs, bool chain);

  int open_column(size_t candidate) const { return open_[candidate]; }
  // These return candidates' numbers, or UINT32_MAX for none.
  uint32_t root(const std::vector<double>& values) const;
  std::vector<uint32_t> parents_of_terminals(const std::vector<double>& values) const;
  std::vector<uint32_t> parents_of_sites(const std::vector<double>& values) const;

 private:
  using Columns = std::vector<int>;  // By candidate; -1 where the choice is forbidden.

  void require_way_to_root(Program& program, const Columns& first_hop) const;

  Columns open_, root_;
  std::vector<Columns> terminal_sends_, candidate_sends_;
};

}  // namespace weir::plan
