#include "ctrl/plan/rate/pool.hpp"

#include <cmath>
#include <utility>

namespace weir::plan {
namespace {

constexpr double kHopPenalty = 1e-6;
constexpr double kFloorWeight = 100;  // For each job, against a total of weight 1.
constexpr double kIdle = 1e-9;

}  // namespace

Pool::Pool(const Problem& problem, const std::vector<TreeMix>& mixes)
    : problem_(problem),
      floor_column_(program_.add_column(0, 0, 0)),
      rows_(problem.network.capacity().size(), -1),
      columns_(mixes.size()) {
  for (Resource resource = 0; resource < rows_.size(); ++resource) {
    penalties_.push_back(problem.network.is_link(resource) ? kHopPenalty : kHopPenalty / 2);
  }
  for (size_t job = 0; job < mixes.size(); ++job) {
    program_.add_row(0, kInfinity, {{floor_column_, -1}});
  }
  for (uint32_t job = 0; job < mixes.size(); ++job) add(job, mixes[job]);
}

double Pool::cost(const Column& column) const {
  return cost_of(column.load, penalties_) - (goal_ == Goal::kFloor ? 0 : 1);
}

double Pool::rate(const Column& column) const {
  const double value = program_.value(column.index);
  return value > kIdle ? value : 0;
}

bool Pool::add(uint32_t job, const TreeMix& mix) {
  Column column{mix, problem_.load_of(problem_.jobs[job], mix), 0};
  const auto twin = std::ranges::find(columns_[job], column.load, &Column::load);
  if (twin != columns_[job].end()) {
    if (twin->is_retired) program_.set_range(twin->index, 0, kInfinity);
    return std::exchange(twin->is_retired, false);
  }
  Program::Terms terms{{static_cast<int>(job), 1}};
  for (const auto& [resource, times] : column.load) {
    const double capacity = problem_.network.capacity()[resource];
    if (capacity == kInfinity) continue;
    if (rows_[resource] < 0) rows_[resource] = program_.add_row(-kInfinity, capacity);
    terms.push_back({rows_[resource], times});
  }
  column.index = program_.add_column(0, kInfinity, cost(column), terms);
  columns_[job].push_back(std::move(column));
  return true;
}

void Pool::aim(Goal goal) {
  goal_ = goal;
  const auto jobs = static_cast<double>(columns_.size());
  if (goal == Goal::kTotal) {
    const double floor = std::max(0.0, program_.value(floor_column_));
    program_.set_range(floor_column_, floor * (1 - 2e-8), floor * (1 - 2e-8));
  } else {
    program_.set_range(floor_column_, 0, wanted_floor(problem_));
    program_.set_cost(floor_column_, goal == Goal::kBoth ? -kFloorWeight * jobs : -jobs);
  }
  for (const auto& columns : columns_) {
    for (const Column& column : columns) program_.set_cost(column.index, cost(column));
  }
}

void Pool::solve() {
  if (program_.solve(Program::Simplex::kPrimal) || program_.solve(Program::Simplex::kDual)) return;
  throw Error("the linear program for the rates has no solution that Clp can find");
}

Score Pool::score() const {
  std::vector<double> rates;
  for (const auto& columns : columns_) {
    double& sum = rates.emplace_back();
    for (const Column& column : columns) sum += rate(column);
  }
  return Score::of(problem_, rates);
}

Prices Pool::prices() const {
  Prices prices(rows_.size());
  for (Resource resource = 0; resource < rows_.size(); ++resource) {
    if (rows_[resource] >= 0) prices[resource] = std::max(0.0, -program_.dual(rows_[resource]));
  }
  return prices;
}

std::vector<double> Pool::used() const {
  std::vector<double> sums(rows_.size());
  for (const auto& columns : columns_) {
    for (const Column& column : columns) {
      const double value = rate(column);
      if (value == 0) continue;
      for (const Use& use : column.load) sums[use.resource] += use.times * value;
    }
  }
  return sums;
}

double Pool::job_dual(uint32_t job) const {
  return program_.dual(static_cast<int>(job)) + (goal_ == Goal::kFloor ? 0 : 1);
}

std::vector<const Tree*> Pool::trees_in_use(uint32_t job) const {
  std::vector<const Tree*> trees;
  for (const Column& column : columns_[job]) {
    if (rate(column) > 0) trees.push_back(&column.mix[0].tree);
  }
  if (trees.empty()) trees.push_back(&columns_[job].back().mix[0].tree);
  return trees;
}

void Pool::open_all() {
  for (const auto& columns : columns_) {
    for (const Column& column : columns) {
      program_.set_range(column.index, 0, column.is_retired ? 0 : kInfinity);
    }
  }
}

void Pool::retire_idle() {
  for (auto& columns : columns_) {
    // The first column stays, so that a job with no rate has a tree.
    for (size_t place = 1; place < columns.size(); ++place) {
      columns[place].is_retired = rate(columns[place]) == 0;
    }
  }
}

void Pool::close_idle(uint32_t job) {
  const auto is_idle = [&](const Column& column) { return rate(column) == 0; };
  if (std::ranges::all_of(columns_[job], is_idle)) return;
  for (const Column& column : columns_[job]) {
    if (is_idle(column)) program_.set_range(column.index, 0, 0);
  }
}

bool Pool::trim(uint32_t job, uint32_t most, double least_share) {
  std::vector<std::pair<double, int>> busy;
  double sum = 0;
  for (const Column& column : columns_[job]) {
    if (rate(column) > 0) busy.emplace_back(rate(column), column.index);
    sum += rate(column);
  }
  std::ranges::sort(busy);
  const size_t allowed = std::min(most, problem_.jobs[job].most_working_trees());
  size_t dropped = busy.size() > allowed ? (busy.size() - allowed + 1) / 2 : 0;
  while (dropped < busy.size() && busy[dropped].first < least_share * sum) ++dropped;
  if (dropped == 0) return false;
  close_idle(job);
  for (size_t place = 0; place < dropped; ++place) program_.set_range(busy[place].second, 0, 0);
  return true;
}

Rated Pool::trimmed(uint32_t most, double least_share) {
  // After this many steps no job takes new trees, even if it has room, so that trimming converges.
  constexpr int kOpenSteps = 2;
  open_all();
  aim(Goal::kBoth);
  for (int step = 0;; ++step) {
    solve();
    bool has_trimmed = false;
    for (uint32_t job = 0; job < columns_.size(); ++job) {
      if (step >= kOpenSteps) close_idle(job);
      has_trimmed |= trim(job, most, least_share);
    }
    if (has_trimmed) continue;
    Rated rated = settle();
    for (uint32_t job = 0; job < columns_.size(); ++job)
      has_trimmed |= trim(job, most, least_share);
    if (!has_trimmed) return rated;
    aim(Goal::kBoth);
  }
}

Rated Pool::chosen(double seconds) {
  Program choice;
  const auto jobs = static_cast<double>(columns_.size());
  const int floor = choice.add_column(0, wanted_floor(problem_), -kFloorWeight * jobs);
  std::vector<int> rows(rows_.size(), -1);
  for (Resource resource = 0; resource < rows.size(); ++resource) {
    if (rows_[resource] < 0) continue;
    rows[resource] = choice.add_row(-kInfinity, problem_.network.capacity()[resource]);
  }
  std::vector<std::pair<int, int>> switches;  // Each pool column, with its binary in `choice`.
  for (uint32_t job = 0; job < columns_.size(); ++job) {
    const int at_floor = choice.add_row(0, kInfinity, {{floor, -1}});
    const int few = choice.add_row(1, problem_.jobs[job].most_working_trees());
    for (const Column& column : columns_[job]) {
      Program::Terms terms{{at_floor, 1}};
      double alone = kInfinity;
      for (const auto& [resource, times] : column.load) {
        if (rows[resource] >= 0) terms.push_back({rows[resource], times});
        alone = std::min(alone, problem_.network.capacity()[resource] / times);
      }
      const int is_used = choice.add_binary(0, {{few, 1}});
      choice.add_row(-kInfinity, 0,
                     {{choice.add_column(0, kInfinity, -1, terms), 1}, {is_used, -alone}});
      switches.emplace_back(column.index, is_used);
    }
  }
  const std::vector<double> values = choice.solve_integer(seconds).values;
  if (values.empty()) return {};
  for (const auto& [column, is_used] : switches) {
    program_.set_range(column, 0, values[is_used] > 0.5 ? kInfinity : 0);
  }
  return settle();
}

Rated Pool::settle() {
  for (const Goal goal : {Goal::kFloor, Goal::kTotal}) {
    aim(goal);
    solve();
  }
  double overload = 1;  // The solver's tolerance can overload a resource slightly.
  const std::vector<double> sums = used();
  for (Resource resource = 0; resource < sums.size(); ++resource) {
    const double capacity = problem_.network.capacity()[resource];
    if (capacity > 0) overload = std::max(overload, sums[resource] / capacity);
  }
  Rated rated{.score = score()};
  for (const auto& columns : columns_) {
    JobPlan& plan = rated.jobs.emplace_back();
    const auto take = [&](const Column& column) {
      for (const auto& [tree, share] : column.mix) {
        const double bps = rate(column) / overload * share * problem_.network.unit_bps();
        plan.trees.emplace_back(tree).rate_bps = std::round(bps);
      }
    };
    for (const Column& column : columns) {
      if (rate(column) > 0) take(column);
    }
    if (plan.trees.empty()) take(columns[0]);
  }
  return rated;
}

}  // namespace weir::plan
