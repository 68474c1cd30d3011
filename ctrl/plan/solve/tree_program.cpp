#include "ctrl/plan/solve/tree_program.hpp"

#include <algorithm>

namespace weir::plan {
namespace {

// The columns that exist, each once.
Program::Terms sum_of(const std::vector<int>& columns) {
  Program::Terms terms;
  for (const int column : columns) {
    if (column >= 0) terms.push_back({column, 1});
  }
  return terms;
}

// A choice among candidates, each of which needs its column in `needs` to be set.
std::vector<int> add_choice(Program& program, const std::vector<double>& costs,
                            const std::vector<int>& needs) {
  std::vector<int> columns(costs.size(), -1);
  for (size_t place = 0; place < costs.size(); ++place) {
    if (costs[place] == kInfinity || needs[place] < 0) continue;
    columns[place] = program.add_binary(costs[place]);
    program.add_row(-kInfinity, 0, {{columns[place], 1}, {needs[place], -1}});
  }
  return columns;
}

uint32_t chosen(const std::vector<int>& columns, const std::vector<double>& values) {
  const auto found = std::ranges::find_if(
      columns, [&](int column) { return column >= 0 && values[column] > 0.5; });
  return found == columns.end() ? UINT32_MAX : found - columns.begin();
}

std::vector<uint32_t> each_chosen(const std::vector<std::vector<int>>& choices,
                                  const std::vector<double>& values) {
  std::vector<uint32_t> found;
  for (const std::vector<int>& columns : choices) found.push_back(chosen(columns, values));
  return found;
}

}  // namespace

double TreeProgram::size(size_t terminals, size_t candidates, bool chain) {
  return static_cast<double>(candidates) *
         static_cast<double>(terminals + candidates * (chain ? terminals + 1 : 1));
}

TreeProgram::TreeProgram(Program& program, const TreeCosts& costs, bool chain) {
  for (const double cost : costs.to_open) open_.push_back(program.add_binary(cost));
  root_ = add_choice(program, costs.as_root, open_);
  program.add_row(1, 1, sum_of(root_));
  for (size_t from = 0; from < open_.size(); ++from) {
    std::vector<double> onward = costs.between[from];
    onward[from] = kInfinity;
    // An open candidate is the root, or has one parent.
    Program::Terms terms =
        sum_of(candidate_sends_.emplace_back(add_choice(program, onward, chain ? open_ : root_)));
    if (root_[from] >= 0) terms.push_back({root_[from], 1});
    terms.push_back({open_[from], -1});
    program.add_row(0, 0, terms);
  }
  for (const std::vector<double>& first_hop : costs.from_terminal) {
    program.add_row(1, 1,
                    sum_of(terminal_sends_.emplace_back(add_choice(program, first_hop, open_))));
    if (chain) require_way_to_root(program, terminal_sends_.back());
  }
}

// One parent each would still allow cycles, so a unit of flow must get from the terminal to the
// root.
void TreeProgram::require_way_to_root(Program& program, const Columns& first_hop) const {
  std::vector<int> stays;  // What enters a candidate and does not leave it.
  for (size_t place = 0; place < open_.size(); ++place) {
    Program::Terms terms;
    if (first_hop[place] >= 0) terms.push_back({first_hop[place], 1});
    if (root_[place] >= 0) terms.push_back({root_[place], -1});
    stays.push_back(program.add_row(0, 0, terms));
  }
  for (size_t from = 0; from < open_.size(); ++from) {
    for (size_t to = 0; to < open_.size(); ++to) {
      if (candidate_sends_[from][to] < 0) continue;
      const int flow = program.add_column(0, 1, 0, {{stays[from], -1}, {stays[to], 1}});
      program.add_row(-kInfinity, 0, {{flow, 1}, {candidate_sends_[from][to], -1}});
    }
  }
}

uint32_t TreeProgram::root(const std::vector<double>& values) const {
  return chosen(root_, values);
}

std::vector<uint32_t> TreeProgram::parents_of_terminals(const std::vector<double>& values) const {
  return each_chosen(terminal_sends_, values);
}

std::vector<uint32_t> TreeProgram::parents_of_sites(const std::vector<double>& values) const {
  return each_chosen(candidate_sends_, values);
}

}  // namespace weir::plan
