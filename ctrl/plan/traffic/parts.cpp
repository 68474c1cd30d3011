#include "ctrl/plan/traffic/parts.hpp"

#include <map>
#include <optional>

#include "ctrl/plan/model/cuts.hpp"
#include "ctrl/plan/solve/parallel.hpp"
#include "ctrl/plan/traffic/annealing.hpp"
#include "ctrl/plan/traffic/exact.hpp"
#include "ctrl/plan/traffic/roots.hpp"
#include "ctrl/plan/traffic/rounding.hpp"
#include "dataplane/base/text.hpp"

namespace weir::plan {
namespace {

constexpr size_t kRoundings = 32;
constexpr size_t kMostAnneals = 16;
constexpr double kMovesPerChoice = 200;  // For each item and candidate.
constexpr double kAnnealWork = 4e9;      // Estimated nanoseconds, for all trials together.

struct Solution {
  Assignment assignment;
  double bound = 0;
};

bool is_for_traffic(const Problem& problem) {
  return problem.options.objective == Objective::kTraffic;
}

// Runs the trials in parallel, and returns their results, the best first.
std::vector<Assignment> trials(const Assignment& blank, size_t count,
                               const std::function<Assignment(size_t)>& trial) {
  std::vector<Assignment> results(count, blank);
  in_parallel(count, [&](size_t index) { results[index] = trial(index); });
  std::ranges::stable_sort(results, {}, &Assignment::traffic);
  return results;
}

Assignment annealed(const Model& model, const std::vector<Assignment>& starts) {
  double wanted_moves = 0;
  double move_work = 0;
  for (size_t item = 0; item < model.items.size(); ++item) {
    const JobView& view = model.view(item);
    wanted_moves += kMovesPerChoice * static_cast<double>(view.nearest[0].size());
    const auto helpers = static_cast<double>(std::min(view.workers.size(), view.candidates.size()));
    move_work += 300 + helpers * (helpers + static_cast<double>(view.workers.size()));
  }
  move_work /= static_cast<double>(model.items.size());
  const double all_moves = kAnnealWork / move_work / (is_for_traffic(model.problem) ? 1 : 8);
  const size_t count = std::clamp<size_t>(all_moves / wanted_moves, 2, kMostAnneals) / 2 * 2;
  const auto moves =
      static_cast<size_t>(std::min(wanted_moves, all_moves / static_cast<double>(count)));
  return trials(starts[0], count, [&](size_t trial) {
    Random random{model.problem.options.seed, trial, 1};
    return anneal(model, starts[trial % starts.size()], moves + 1, random);
  })[0];
}

// No link is on two cuts, and each flow that crosses one takes a hop.
double cut_bound(const Model& model) {
  std::vector<double> hops(model.problem.jobs.size());
  for (const Cut& cut : find_cuts(model.problem)) {
    for (const Cut::Crossing& crossing : cut.crossings) hops[crossing.job] += crossing.both;
  }
  double bytes = 0;
  for (const Item& item : model.items) bytes += item.bytes * hops[item.job];
  return bytes;
}

Solution solve(const Model& model) {
  const Problem& problem = model.problem;
  const Assignment roots = place_roots(model);
  if (!is_for_traffic(problem)) return {annealed(model, {roots})};

  const Relaxation relaxation = relax(model, roots);
  const std::vector<Assignment> rounded = trials(roots, kRoundings, [&](size_t trial) {
    Random random{problem.options.seed, trial};
    return round(model, roots, relaxation, random);
  });
  problem.say(
      fmt::format("best of {} roundings: {}", kRoundings, bytes_text(rounded[0].traffic())));
  Solution solution{annealed(model, rounded), cut_bound(model)};
  problem.say("after annealing: " + bytes_text(solution.assignment.traffic()));

  const bool has_given_roots = std::ranges::all_of(
      model.items, [&](const Item& item) { return model.views[item.job].roots.size() == 1; });
  double relaxed = !model.chain && has_given_roots ? relaxation.bound : relaxed_bound(model);
  if (relaxed == 0 && has_given_roots) relaxed = relax_chained(model, roots);
  solution.bound = std::max(solution.bound, relaxed);
  if (problem.options.method == Method::kExact &&
      solution.bound < solution.assignment.traffic() * (1 - 1e-9)) {
    solution.bound = std::max(solution.bound, place_exactly(model, solution.assignment));
  }
  return solution;
}

void merge(Item& item, const Item& other) {
  item.parts.insert(item.parts.end(), other.parts.begin(), other.parts.end());
  std::ranges::sort(item.parts);
  item.bytes += other.bytes;
  item.memory += other.memory;
}

// The items of a job that have the same aggregators, merged into one.
struct Bundle {
  Item item;
  size_t first;  // The index of the first in the model's items.
};

std::vector<std::vector<Bundle>> bundles_by_job(const Model& model, const Assignment& assignment) {
  std::vector<std::vector<Bundle>> by_job(model.views.size());
  for (size_t index = 0; index < model.items.size(); ++index) {
    const Item& item = model.items[index];
    const Job& job = model.problem.jobs[item.job];
    std::vector<Bundle>& bundles = by_job[item.job];
    const auto same =
        std::ranges::find(bundles, assignment.choice(index),
                          [&](const Bundle& bundle) { return assignment.choice(bundle.first); });
    // For rate, parts that stay apart can later take different paths.
    const bool stays_apart =
        !is_for_traffic(model.problem) && job.spec->part_bytes.size() <= job.options.max_trees;
    if (same == bundles.end() || stays_apart) {
      bundles.push_back({item, index});
    } else {
      merge(same->item, item);
    }
  }
  return by_job;
}

// Merges items until no job has more than its limit of trees. Returns nothing if none had more.
std::vector<Item> fewer_items(const Model& model, const Assignment& assignment) {
  std::vector<Item> items;
  bool has_merged = false;
  for (std::vector<Bundle>& bundles : bundles_by_job(model, assignment)) {
    if (bundles.empty()) continue;
    while (bundles.size() > model.problem.jobs[bundles[0].item.job].options.max_trees) {
      std::ranges::stable_sort(bundles, std::greater{},
                               [](const Bundle& one) { return one.item.bytes; });
      const Bundle smallest = std::move(bundles.back());
      bundles.pop_back();
      // Merge it into the next smallest on the same root, where both are known to fit.
      const auto root_of = [&](const Bundle& one) { return assignment.choice(one.first).root; };
      const auto partner =
          std::ranges::find(bundles.rbegin(), bundles.rend(), root_of(smallest), root_of);
      merge(partner == bundles.rend() ? bundles.back().item : partner->item, smallest.item);
      has_merged = true;
    }
    for (Bundle& bundle : bundles) items.push_back(std::move(bundle.item));
  }
  return has_merged ? items : std::vector<Item>{};
}

void lay_out(const Model& model, const Assignment& assignment, std::vector<TreeMix>& mixes) {
  std::vector<double> used(model.problem.network.capacity().size());
  for (size_t job = 0; job < mixes.size(); ++job) {
    for (const Use& use : model.problem.load_of(model.problem.jobs[job], mixes[job])) {
      used[use.resource] += use.times;
    }
  }
  for (const std::vector<Bundle>& bundles : bundles_by_job(model, assignment)) {
    double all_bytes = 0;
    for (const Bundle& bundle : bundles) all_bytes += bundle.item.bytes;
    for (const auto& [item, first] : bundles) {
      const double share = item.bytes / all_bytes;
      WeightedTree weighted{model.tree(first, assignment.choice(first), share, used), share};
      weighted.tree.parts = item.parts;
      mixes[item.job].push_back(std::move(weighted));
    }
  }
}

}  // namespace

double place_parts(const Problem& problem, std::vector<TreeMix>& mixes) {
  std::vector<JobView> views(problem.jobs.size());
  Model model{problem, views, {}, problem.options.chain || !is_for_traffic(problem)};
  const auto is_placed = [&](size_t job) {
    return mixes[job].empty() && (is_for_traffic(problem) || problem.jobs[job].has_parts());
  };
  for (uint32_t index = 0; index < problem.jobs.size(); ++index) {
    if (!is_placed(index)) continue;
    const Job& job = problem.jobs[index];
    if (!job.has_parts()) model.items.push_back({index, {}, 1, 0});
    for (uint32_t part = 0; part < job.spec->part_bytes.size(); ++part) {
      model.items.push_back({index,
                             {part},
                             static_cast<double>(job.spec->part_bytes[part]),
                             static_cast<int64_t>(job.memory_for({part}))});
    }
  }
  if (model.items.empty()) return 0;
  in_parallel(views.size(), [&](size_t job) {
    if (is_placed(job)) views[job] = JobView(problem, problem.jobs[job]);
  });

  Solution solution = solve(model);
  double bound = solution.bound;
  for (size_t item = 0; item < model.items.size(); ++item) {
    if (model.items[item].parts.empty())
      bound -= static_cast<double>(solution.assignment.choice(item).hops);
  }
  if (std::vector<Item> items = fewer_items(model, solution.assignment); !items.empty()) {
    problem.say("placing again, with parts bundled into fewer trees");
    model.items = std::move(items);
    solution = solve(model);
  }
  lay_out(model, solution.assignment, mixes);
  return std::max(bound, 0.0);
}

}  // namespace weir::plan
