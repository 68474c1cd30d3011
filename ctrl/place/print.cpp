#include "ctrl/place/print.hpp"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

namespace weir::place {
namespace {

using Json = nlohmann::ordered_json;
using State = JobView::State;

constexpr std::array kStateNames = {"queued", "placed", "leased", "ended"};
// Jobs may share their first host, so each takes a port by its id, below Linux's ephemeral ones.
constexpr uint64_t kFirstMasterPort = 20000;
constexpr uint64_t kMasterPorts = 10000;

struct Metric {
  const char* key;
  double Summary::*value;
  const char* heading;
  int decimals;
  double scale = 1;
};

constexpr auto kMetrics = std::to_array<Metric>({
    {"completed", &Summary::completed, "jobs", 0},
    {"unplaced", &Summary::unplaced, "unplaced", 0},
    {"mean_completion_seconds", &Summary::mean_completion_seconds, "mean s", 0},
    {"p95_completion_seconds", &Summary::p95_completion_seconds, "p95 s", 0},
    {"mean_wait_seconds", &Summary::mean_wait_seconds, "wait s", 0},
    {"p95_wait_seconds", &Summary::p95_wait_seconds, nullptr, 0},
    {"slowdown", &Summary::slowdown, "slowdown", 2},
    {"failed_allocations", &Summary::failed_allocations, "failed", 0},
    {"mean_hosts", &Summary::mean_hosts, nullptr, 0},
    {"host_link_use", &Summary::host_link_use, "host links %", 1, 100},
    {"uplink_use", &Summary::uplink_use, "uplinks %", 1, 100},
    {"busiest_link_use", &Summary::busiest_link_use, nullptr, 0},
    {"bid_messages", &Summary::bid_messages, "bids", 0},
    {"reading_messages", &Summary::reading_messages, "readings", 0},
    {"lease_messages", &Summary::lease_messages, "leases", 0},
});

std::string_view name_of(Policy policy) { return kPolicyNames[static_cast<size_t>(policy)]; }
std::string_view name_of(Weights weights) { return kWeightsNames[static_cast<size_t>(weights)]; }

std::vector<std::string> aggregator_names(const Cluster& cluster, const Placement& placement) {
  std::vector<std::string> names;
  for (const NodeId node : placement.aggregators) names.push_back(cluster.network().name(node));
  return names;
}

std::string address_of(const Cluster& cluster, const Share& share) {
  return wire::to_string(cluster.endpoint(share.agent).address);
}

std::string time_text(Duration span) {
  const int64_t seconds = std::chrono::round<std::chrono::seconds>(span).count();
  if (seconds < 120) return fmt::format("{} s", seconds);
  const int64_t minutes = (seconds + 30) / 60;
  return minutes < 120 ? fmt::format("{} min", minutes) : fmt::format("{} h", (minutes + 30) / 60);
}

std::string job_text(const Cluster& cluster, const JobView& job) {
  const std::string origin = fmt::format("agent '{}'", cluster.name(job.origin));
  if (job.state == State::kLeased) {
    return fmt::format("{}: leased for {} through {}, which is silent\n", job.name,
                       time_text(job.left), origin);
  }
  if (job.state != State::kPlaced) {
    return fmt::format("{}: queued at {}{}\n", job.name, origin,
                       job.reason.empty() ? "" : ": " + job.reason);
  }
  const Placement& placement = job.placement;
  std::vector<std::string> hosts;
  for (const Share& share : placement.shares) {
    hosts.push_back(fmt::format("{} x{}", cluster.name(share.agent), share.slots));
  }
  std::string text =
      fmt::format("{}: placed for {} on {}", job.name, time_text(job.left), fmt::join(hosts, ", "));
  if (placement.shares.size() > 1 && placement.rate_bps != 0) {
    text += fmt::format(", with {}", bps_text(placement.rate_bps));
  }
  if (!placement.aggregators.empty()) {
    text += fmt::format(" and memory on {}", fmt::join(aggregator_names(cluster, placement), ", "));
  }
  return text + '\n';
}

Json fabric_job(const Cluster& cluster, const Placement& placement) {
  Json job;
  for (const Share& share : placement.shares) {
    job["workers"].push_back(cluster.name(share.agent));
    job["ranks_per_host"].push_back(share.slots);
  }
  const auto is_as_first = [&](const Share& share) {
    return share.slots == job["ranks_per_host"][0];
  };
  if (std::ranges::all_of(placement.shares, is_as_first)) {
    job["ranks_per_host"] = placement.shares[0].slots;
  }
  return job;
}

std::string torchrun_arguments(const Cluster& cluster, const JobView& job, size_t host) {
  const std::vector<Share>& shares = job.placement.shares;
  return fmt::format(
      "--nnodes {} --node-rank {} --nproc-per-node {} --master-addr {} --master-port {}",
      shares.size(), host, shares[host].slots, address_of(cluster, shares[0]),
      kFirstMasterPort + job.id % kMasterPorts);
}

Json job_json(const Cluster& cluster, const JobView& job) {
  Json json = {{"name", job.name},
               {"state", kStateNames[static_cast<size_t>(job.state)]},
               {"agent", cluster.name(job.origin)}};
  if (job.state == State::kQueued) {
    json["reason"] = job.reason;
    return json;
  }
  json["seconds_left"] = std::chrono::duration<double>(job.left).count();
  if (job.state != State::kPlaced) return json;
  for (size_t host = 0; host < job.placement.shares.size(); ++host) {
    const Share& share = job.placement.shares[host];
    json["hosts"].push_back({{"name", cluster.name(share.agent)},
                             {"address", address_of(cluster, share)},
                             {"workers", share.slots},
                             {"torchrun", torchrun_arguments(cluster, job, host)}});
  }
  json["rate_bps"] = job.placement.rate_bps;
  json["aggregators"] = aggregator_names(cluster, job.placement);
  json["fabric_job"] = fabric_job(cluster, job.placement);
  return json;
}

Json result_json(const Cluster& cluster, const TracedJob& job, const JobResult& result) {
  Json json = {{"row", job.row}, {"failed_allocations", result.failures}};
  if (!result.has_run()) {
    json["problem"] = result.problem;
    return json;
  }
  json["arrival_seconds"] = result.arrival_seconds;
  json["start_seconds"] = result.start_seconds;
  json["end_seconds"] = result.end_seconds;
  for (const Share& share : result.placement.shares) {
    json["hosts"][cluster.name(share.agent)] = share.slots;
  }
  json["rate_bps"] = result.placement.rate_bps;
  json["aggregators"] = aggregator_names(cluster, result.placement);
  return json;
}

std::string table(const std::vector<std::vector<std::string>>& rows, size_t left_aligned) {
  std::vector<int> widths(rows[0].size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max<int>(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      if (i != 0) text += "  ";
      text += i < left_aligned ? fmt::format("{:<{}}", row[i], widths[i])
                               : fmt::format("{:>{}}", row[i], widths[i]);
    }
    text += '\n';
  }
  return text;
}

}  // namespace

std::string print(const Cluster& cluster, const JobView& job, Format format) {
  if (format == Format::kText) return job_text(cluster, job);
  if (format == Format::kJson) return job_json(cluster, job).dump() + '\n';
  if (job.state != State::kPlaced) return "";
  if (format == Format::kFabric) {
    return fmt::format("  {}: {}\n", Json(job.name).dump(),
                       fabric_job(cluster, job.placement).dump());
  }
  std::string text;
  for (size_t host = 0; host < job.placement.shares.size(); ++host) {
    const Share& share = job.placement.shares[host];
    text += fmt::format("{} {}\n", address_of(cluster, share),
                        format == Format::kHostfile ? fmt::format("slots={}", share.slots)
                                                    : torchrun_arguments(cluster, job, host));
  }
  return text;
}

std::string list_as_json(const Cluster& cluster, const std::vector<JobView>& jobs,
                         const std::vector<AgentId>& silent) {
  Json json = {{"jobs", Json::array()}, {"silent_agents", Json::array()}};
  for (const JobView& job : jobs) json["jobs"].push_back(job_json(cluster, job));
  for (const AgentId agent : silent) json["silent_agents"].push_back(cluster.name(agent));
  return json.dump() + '\n';
}

std::string as_text(const std::vector<Outcome>& outcomes) {
  std::vector<std::vector<std::string>> rows = {{"policy", "weights"}};
  for (const Metric& metric : kMetrics) {
    if (metric.heading != nullptr) rows[0].emplace_back(metric.heading);
  }
  for (auto first = outcomes.begin(); first != outcomes.end();) {
    const Scenario& scenario = first->scenario;
    const auto last = std::find_if(first, outcomes.end(), [&](const Outcome& each) {
      return each.scenario.policy != scenario.policy || each.scenario.weights != scenario.weights;
    });
    rows.push_back({std::string(name_of(scenario.policy)), std::string(name_of(scenario.weights))});
    for (const Metric& metric : kMetrics) {
      if (metric.heading == nullptr) continue;
      double sum = 0;
      for (auto each = first; each != last; ++each) sum += each->summary.*metric.value;
      rows.back().push_back(fmt::format(
          "{:.{}f}", metric.scale * sum / static_cast<double>(last - first), metric.decimals));
    }
    first = last;
  }
  return table(rows, 2);
}

std::string as_json(const Cluster& cluster, const Trace& trace,
                    const std::vector<Outcome>& outcomes, bool with_jobs) {
  // Serialise one run at a time, since a JSON tree of all runs would be large.
  std::string runs;
  for (const Outcome& outcome : outcomes) {
    const Scenario& scenario = outcome.scenario;
    Json run = {{"policy", name_of(scenario.policy)},
                {"weights", name_of(scenario.weights)},
                {"seed", scenario.seed},
                {"load", scenario.load ? Json(*scenario.load) : Json()}};
    for (const Metric& metric : kMetrics) {
      const double value = outcome.summary.*metric.value;
      const auto whole = static_cast<int64_t>(value);
      run[metric.key] = static_cast<double>(whole) == value ? Json(whole) : Json(value);
    }
    for (size_t index = 0; with_jobs && index < trace.jobs.size(); ++index) {
      run["jobs"].push_back(result_json(cluster, trace.jobs[index], outcome.results[index]));
    }
    runs += (runs.empty() ? "" : ",") + run.dump();
  }
  return R"({"version":1,"runs":[)" + runs + "]}\n";
}

}  // namespace weir::place
