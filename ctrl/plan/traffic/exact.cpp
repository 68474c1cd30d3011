#include "ctrl/plan/traffic/exact.hpp"

#include <map>

#include "ctrl/plan/solve/tree_program.hpp"

namespace weir::plan {
namespace {

constexpr double kMostQuickSize = 8'000;
constexpr double kMostQuickWork = 0.7e9;

double program_size(const Model& model) {
  double size = 0;
  for (size_t item = 0; item < model.items.size(); ++item) {
    const JobView& view = model.view(item);
    size += TreeProgram::size(view.workers.size(), view.candidates.size(), model.chain);
  }
  return size;
}

TreeCosts tree_costs(const Model& model, size_t item, double weight) {
  const JobView& view = model.view(item);
  const auto cost = [&](uint32_t hops, uint32_t flows) {
    return hops < Hops::kFar ? weight * hops * flows : kInfinity;
  };
  TreeCosts costs{.from_terminal = std::vector<std::vector<double>>(view.workers.size())};
  for (const Site site : view.candidates) {
    for (size_t terminal = 0; terminal < view.workers.size(); ++terminal) {
      costs.from_terminal[terminal].push_back(
          cost(view.distance(terminal, site), view.workers[terminal]));
    }
    std::vector<double>& onward = costs.between.emplace_back();
    for (const Site parent : view.candidates)
      onward.push_back(cost(model.distance(site, parent), 1));
    costs.to_open.push_back(0);
    costs.as_root.push_back(std::ranges::count(view.roots, site) != 0 ? 0 : kInfinity);
  }
  return costs;
}

// A tree for each item, and a row for each node's memory.
struct WholeProgram {
  explicit WholeProgram(const Model& model)
      : unit_bytes(std::ranges::max(model.items, {}, &Item::bytes).bytes) {
    std::map<Site, Program::Terms> held;
    for (size_t item = 0; item < model.items.size(); ++item) {
      const Item& spec = model.items[item];
      const TreeProgram& tree = trees.emplace_back(
          program, tree_costs(model, item, spec.bytes / unit_bytes), model.chain);
      const std::vector<Site>& sites = model.view(item).candidates;
      for (size_t place = 0; place < sites.size(); ++place) {
        held[sites[place]].push_back(
            {tree.open_column(place), static_cast<double>(spec.memory) / unit_bytes});
      }
    }
    for (const auto& [site, terms] : held) {
      program.add_row(-kInfinity, static_cast<double>(model.problem.room[site]) / unit_bytes,
                      terms);
    }
  }

  double unit_bytes;
  Program program;
  std::vector<TreeProgram> trees;
};

}  // namespace

double relaxed_bound(const Model& model) {
  // Where trees may be fractions, all parts of a job can be one item.
  Model merged{model.problem, model.views, {}, model.chain};
  for (const Item& item : model.items) {
    if (merged.items.empty() || merged.items.back().job != item.job)
      merged.items.push_back({.job = item.job});
    merged.items.back().bytes += item.bytes;
    merged.items.back().memory += item.memory;
  }
  if (program_size(merged) > kMostQuickSize) return 0;
  WholeProgram whole(merged);
  if (!whole.program.solve(Program::Simplex::kDual, kMostQuickWork)) return 0;
  return whole.program.cost() * whole.unit_bytes;
}

double place_exactly(const Model& model, Assignment& best) {
  if (program_size(model) > TreeProgram::kMostSize || model.problem.seconds_left() <= 0) {
    model.problem.say("the integer program is too large for the time limit");
    return 0;
  }
  model.problem.say("solving the integer program");
  WholeProgram whole(model);
  const Program::IntegerResult result = whole.program.solve_integer(
      model.problem.seconds_left(), best.traffic() / whole.unit_bytes * (1 - 1e-8));
  Assignment found(model);
  bool fits = !result.values.empty();
  for (size_t item = 0; item < model.items.size() && fits; ++item) {
    const std::vector<Site>& sites = model.view(item).candidates;
    Choice choice{.root = sites[whole.trees[item].root(result.values)]};
    for (size_t place = 0; place < sites.size(); ++place) {
      const bool is_open = result.values[whole.trees[item].open_column(place)] > 0.5;
      if (is_open && sites[place] != choice.root) choice.add(sites[place]);
    }
    found.set_and_measure(item, choice);
    // The solver's tolerance can hide a few bytes.
    fits = std::ranges::none_of(sites, [&](Site site) { return found.room(site) < 0; });
  }
  if (fits && found.traffic() < best.traffic()) {
    found.drop_idle_helpers();
    best = found;
  }
  return std::max(0.0, result.bound) * whole.unit_bytes;
}

}  // namespace weir::plan
