#include "ctrl/place/replay/traffic.hpp"

#include "ctrl/plan/model/fair_share.hpp"

namespace weir::place {

Traffic::Traffic(const Cluster& cluster) : cluster_(cluster), carried_(cluster.resources()) {
  share();
}

void Traffic::start(const SubmittedJob& job, double runtime, double now) {
  advance(now);
  Running running{.wanted_bps = static_cast<double>(job.spec.demand.rate_bps),
                  .reserved_bps = static_cast<double>(job.placement.rate_bps),
                  .work_left = runtime};
  for (const auto& [resource, amount] : job.allocations) {
    if (cluster_.is_link(resource) || cluster_.kind_of(resource) == Cluster::kAggregateRate) {
      running.load.push_back({resource, static_cast<double>(amount) / running.reserved_bps});
    }
  }
  running_[job.spec.job] = std::move(running);
  share();
}

void Traffic::stop(JobId job, double now) {
  advance(now);
  running_.erase(job);
  share();
}

std::vector<double> Traffic::carried(double now) {
  advance(now);
  return {carried_.begin(), carried_.begin() + std::ssize(cluster_.fabric().links)};
}

void Traffic::advance(double now) {
  const double span = now - std::exchange(now_, now);
  for (auto& [id, job] : running_) {
    job.work_left -= span * job.speed();
    for (const plan::Use& use : job.load) carried_[use.resource] += span * job.rate_bps * use.times;
  }
}

void Traffic::share() {
  std::vector<double> spare(cluster_.capacity().begin(), cluster_.capacity().end());
  std::vector<Running*> throttled;
  std::vector<plan::Load> loads;
  for (auto& [id, job] : running_) {
    job.rate_bps = job.reserved_bps;
    for (const plan::Use& use : job.load) spare[use.resource] -= use.times * job.reserved_bps;
    if (job.reserved_bps >= job.wanted_bps) continue;
    // Add a private resource that caps the job at the rate that it wants.
    throttled.push_back(&job);
    loads.push_back(job.load);
    loads.back().push_back({static_cast<Resource>(spare.size()), 1});
    spare.push_back(job.wanted_bps - job.reserved_bps);
  }
  const std::vector<double> extra = plan::fair_rates(loads, spare);
  for (size_t i = 0; i < throttled.size(); ++i) throttled[i]->rate_bps += extra[i];
  next_end_ = {std::numeric_limits<double>::infinity(), 0};
  for (const auto& [id, job] : running_) {
    next_end_ = std::min(next_end_, {now_ + std::max(job.work_left, 0.0) / job.speed(), id});
  }
}

}  // namespace weir::place
