#include "ctrl/plan/rate/bounds.hpp"

#include "ctrl/plan/model/cuts.hpp"
#include "dataplane/base/text.hpp"

namespace weir::plan {

RateBounds::RateBounds(const Problem& problem) : problem_(problem) {
  const Network& network = problem.network;
  for (const Job& job : problem.jobs) {
    const int rate = program_.add_column(0, kInfinity, -1);
    // This row limits a job that crosses no cut. A worker may send in one tree and be another's
    // root.
    const NodeId worker = job.workers[0];
    const bool stays_inside = job.workers.size() == 1 && job.roots == job.workers;
    add({{rate, 1}}, network.capacity()[network.inside(worker)] * (stays_inside ? 1 : 2),
        fmt::format("the links of '{}'", network.name(worker)));
  }
  for (const Cut& cut : find_cuts(problem)) {
    const auto add_direction = [&](uint32_t Cut::Crossing::*flows, double capacity) {
      Program::Terms rates;
      for (const Cut::Crossing& crossing : cut.crossings) {
        if (crossing.*flows != 0)
          rates.push_back({static_cast<int>(crossing.job), 1.0 * crossing.*flows});
      }
      add(rates, capacity,
          network.forwards(cut.top)
              ? fmt::format("the uplinks of '{}' and its group", network.name(cut.top))
              : fmt::format("the links of '{}'", network.name(cut.top)));
    };
    if (network.one_way()) {
      add_direction(&Cut::Crossing::out, cut.out_capacity);
      add_direction(&Cut::Crossing::in, cut.in_capacity);
    }
    add_direction(&Cut::Crossing::both,
                  cut.out_capacity + (network.one_way() ? cut.in_capacity : 0));
  }
}

void RateBounds::add(const Program::Terms& rates, double capacity, const std::string& what) {
  if (rates.empty()) return;
  program_.add_row(-kInfinity, capacity, rates);
  double sum = 0;
  for (const Program::Term& term : rates) sum += term.factor;
  if (capacity / sum >= floor_ * (1 - 1e-9)) return;
  floor_ = capacity / sum;
  limit_ = what;
  limited_.clear();
  for (const Program::Term& term : rates) limited_.push_back(term.index);
}

void RateBounds::learn(const Prices& prices, const std::vector<double>& costs) {
  const Network& network = problem_.network;
  double worth = 0;
  Resource dearest = kNone;
  for (Resource resource = 0; resource < prices.size(); ++resource) {
    if (prices[resource] == 0) continue;
    worth += prices[resource] * network.capacity()[resource];
    if (dearest == kNone || prices[resource] > prices[dearest]) dearest = resource;
  }
  const double scale = std::ranges::max(costs);
  if (scale <= 0) return;
  Program::Terms rates;
  for (size_t job = 0; job < costs.size(); ++job) {
    if (costs[job] > scale * 1e-9) rates.push_back({static_cast<int>(job), costs[job] / scale});
  }
  add(rates, worth / scale, "limits such as " + network.describe(dearest));
}

double RateBounds::total(double floor) {
  for (size_t job = 0; job < problem_.jobs.size(); ++job) {
    program_.set_range(static_cast<int>(job), std::min(floor, floor_) * (1 - 1e-9), kInfinity);
  }
  return program_.solve(Program::Simplex::kPrimal) ? -program_.cost() : kInfinity;
}

std::string RateBounds::explain_floor() const {
  constexpr size_t kMostNames = 8;
  const std::string names = listed(limited_, kMostNames, [&](int job) {
    return fmt::format("'{}'", problem_.jobs[job].spec->name);
  });
  return fmt::format("{} hold {} {} to {} at most", limit_,
                     limited_.size() == 1 ? "job" : "the slowest of jobs", names,
                     rate_text(floor_ * problem_.network.unit_bps()));
}

}  // namespace weir::plan
