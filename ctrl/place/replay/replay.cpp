#include "ctrl/place/replay/replay.hpp"

#include <cmath>
#include <numeric>

#include "ctrl/place/replay/traffic.hpp"

namespace weir::place {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr Seconds kHorizon = std::chrono::years(40);

double mean(const std::vector<double>& values) {
  return std::reduce(values.begin(), values.end()) / std::max<double>(1, std::ssize(values));
}

double p95(std::vector<double> values) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return values[(values.size() * 95 + 99) / 100 - 1];
}

class Replayer {
 public:
  Replayer(const Cluster& cluster, const Trace& trace, const Scenario& scenario)
      : cluster_(cluster),
        trace_(trace),
        random_{scenario.seed},
        origin_(random_.below(cluster.agents())),
        agents_(cluster, scenario.seed),
        start_(agents_.now()),
        traffic_(cluster),
        outcome_{scenario, std::vector<JobResult>(trace.jobs.size())} {}

  Outcome play() {
    const std::vector<size_t> order = arrange_arrivals();
    for (const size_t index : order) {
      run_until(time_at(outcome_.results[index].arrival_seconds));
      const std::string name = "row" + std::to_string(trace_.jobs[index].row);
      agents_.serve(origin_, Submit{index + 1, name, demand_of(index), kMaxTerm});
    }
    const bool has_window = !order.empty() && outcome_.results[order.back()].arrival_seconds > 0;
    if (has_window) measure_links();
    run_until(kNever);
    if (!has_window) measure_links();
    for (const auto& [id, job] : agents_.agent(origin_).origin().jobs()) {
      outcome_.results[id - 1].problem = job.reason;
    }
    summarise();
    return std::move(outcome_);
  }

 private:
  double now() const { return Seconds(agents_.now() - start_).count(); }

  Time time_at(double seconds) const {
    if (std::isinf(seconds)) return kNever;
    if (seconds > kHorizon.count()) throw Error("the replay would span more than 40 years");
    return std::max(agents_.now(), start_ + std::chrono::ceil<Duration>(Seconds(seconds)));
  }

  Demand demand_of(size_t index) const {
    Demand demand = trace_.jobs[index].demand;
    demand.min_rate_bps = floor_for(cluster_, demand.rate_bps, outcome_.scenario.min_share);
    demand.memory_bytes = outcome_.scenario.memory_bytes;
    demand.policy = outcome_.scenario.policy;
    demand.weights = outcome_.scenario.weights;
    return demand;
  }

  // How long the jobs would keep all GPUs busy, or all CPUs if that is longer.
  double work_of(const std::vector<size_t>& jobs) const {
    double longest = 0;
    for (const Cluster::Kind kind : {Cluster::kCpus, Cluster::kGpus}) {
      uint64_t all = 0;
      for (AgentId agent = 0; agent < cluster_.agents(); ++agent) {
        all += cluster_.capacity()[cluster_.of(cluster_.host(agent), kind)];
      }
      double work = 0;
      for (const size_t index : jobs) {
        const Demand& demand = trace_.jobs[index].demand;
        const uint64_t each = kind == Cluster::kCpus ? demand.cpus : demand.gpus;
        work += static_cast<double>(each * demand.slots) * trace_.jobs[index].runtime_seconds;
      }
      if (all != 0) longest = std::max(longest, work / static_cast<double>(all));
    }
    return longest;
  }

  // The jobs that can fit, in the order in which they arrive.
  std::vector<size_t> arrange_arrivals() {
    std::vector<size_t> order;
    for (size_t index = 0; index < trace_.jobs.size(); ++index) {
      try {
        check_possible(cluster_, demand_of(index));
        order.push_back(index);
      } catch (const Error& error) {
        outcome_.results[index].problem = error.what();
      }
    }
    if (order.empty()) return order;
    if (const std::optional<double> load = outcome_.scenario.load) {
      random_.shuffle(order);
      const double mean_gap = work_of(order) / *load / static_cast<double>(order.size());
      double time = 0;
      for (const size_t index : order) {
        outcome_.results[index].arrival_seconds = time;
        time -= mean_gap * std::log1p(-random_.unit());
      }
      return order;
    }
    const auto arrival = [&](size_t index) { return trace_.jobs[index].arrival_seconds.value(); };
    std::ranges::stable_sort(order, {}, arrival);
    for (const size_t index : order) {
      outcome_.results[index].arrival_seconds = arrival(index) - arrival(order.front());
    }
    return order;
  }

  void run_until(Time limit) {
    for (;;) {
      take_events();
      const auto [seconds, job] = traffic_.next_end();
      const Time end = time_at(seconds);
      const Time next = std::min({agents_.next(), end, limit});
      if (next == kNever) return;
      agents_.advance(next);
      if (next == end) {
        outcome_.results[job - 1].end_seconds = now();
        traffic_.stop(job, now());
        agents_.serve(origin_, Release{job});
      } else if (next == limit) {
        return;
      }
    }
  }

  void take_events() {
    Agent& origin = agents_.agent(origin_);
    for (const Event& event : origin.take_events()) {
      JobResult& result = outcome_.results[event.job - 1];
      if (event.kind == Event::Kind::kFailed) ++result.failures;
      if (event.kind != Event::Kind::kPlaced) continue;
      const SubmittedJob& job = origin.origin().jobs().at(event.job);
      result.start_seconds = now();
      result.placement = job.placement;
      traffic_.start(job, trace_.jobs[event.job - 1].runtime_seconds, now());
    }
  }

  void measure_links() {
    if (now() == 0) return;
    const std::vector<double> carried = traffic_.carried(now());
    std::array<double, 2> bits{};  // On host links, and on links between switches.
    std::array<double, 2> room{};
    Summary& summary = outcome_.summary;
    for (plan::LinkId link = 0; link < carried.size(); ++link) {
      const auto [a, b] = cluster_.fabric().links[link].ends;
      const size_t tier = cluster_.network().forwards(a) && cluster_.network().forwards(b) ? 1 : 0;
      const double own_room = static_cast<double>(cluster_.capacity()[link]) * now();
      bits[tier] += carried[link];
      room[tier] += own_room;
      summary.busiest_link_use = std::max(summary.busiest_link_use, carried[link] / own_room);
    }
    if (room[0] > 0) summary.host_link_use = bits[0] / room[0];
    if (room[1] > 0) summary.uplink_use = bits[1] / room[1];
  }

  void summarise() {
    Summary& summary = outcome_.summary;
    std::vector<double> completions;
    std::vector<double> waits;
    std::vector<double> runtimes;
    std::vector<double> hosts;
    for (size_t index = 0; index < trace_.jobs.size(); ++index) {
      const JobResult& result = outcome_.results[index];
      summary.failed_allocations += result.failures;
      ++(result.has_run() ? summary.completed : summary.unplaced);
      if (!result.has_run()) continue;
      completions.push_back(result.end_seconds - result.arrival_seconds);
      waits.push_back(result.start_seconds - result.arrival_seconds);
      runtimes.push_back(trace_.jobs[index].runtime_seconds);
      hosts.push_back(static_cast<double>(result.placement.shares.size()));
    }
    summary.mean_completion_seconds = mean(completions);
    summary.p95_completion_seconds = p95(completions);
    summary.mean_wait_seconds = mean(waits);
    summary.p95_wait_seconds = p95(waits);
    summary.slowdown = mean(runtimes) > 0 ? (mean(completions) - mean(waits)) / mean(runtimes) : 1;
    summary.mean_hosts = mean(hosts);
    summary.bid_messages = static_cast<double>(agents_.counts().bids);
    summary.reading_messages = static_cast<double>(agents_.counts().readings);
    summary.lease_messages = static_cast<double>(agents_.counts().leases);
  }

  const Cluster& cluster_;
  const Trace& trace_;
  Random random_;
  AgentId origin_;  // All jobs are submitted here, as on a login node.
  Lockstep agents_;
  Time start_;
  Traffic traffic_;
  Outcome outcome_;
};

}  // namespace

Outcome replay(const Cluster& cluster, const Trace& trace, const Scenario& scenario) {
  return Replayer(cluster, trace, scenario).play();
}

}  // namespace weir::place
