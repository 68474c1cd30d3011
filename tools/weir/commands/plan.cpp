#include <chrono>
#include <iostream>
#include <map>
#include <memory>

#include "ctrl/config/units.hpp"
#include "ctrl/plan/planner.hpp"
#include "ctrl/plan/print.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/base/time.hpp"
#include "tools/weir/commands/commands.hpp"
#include "tools/weir/commands/parse_option.hpp"
#include "tools/weir/commands/planner_choice.hpp"

namespace weir::tools {
namespace {

struct PlanOptions : PlannerChoice {
  std::string fabric;
  std::string min_rate;
  std::string time_limit;
  std::string trees;
  bool one_way = false;
  bool one_level = false;
  bool no_ranks = false;
  bool json = false;
  bool dot = false;
};

plan::Options options_from(const PlanOptions& arguments) {
  plan::Options options = arguments.options();
  options.one_way = arguments.one_way;
  options.chain = !arguments.one_level;
  options.uses_ranks = !arguments.no_ranks;
  const bool by_rate = options.objective == plan::Objective::kRate;
  if (arguments.json && arguments.dot) throw UsageError("give --json or --dot, not both");
  if (arguments.one_level && by_rate) throw UsageError("--one-level needs --objective traffic");
  if (!arguments.min_rate.empty()) {
    options.min_rate_bps = parse_option("--min-rate", arguments.min_rate, config::parse_rate);
  }
  if (!arguments.time_limit.empty()) {
    if (options.method != plan::Method::kExact)
      throw UsageError("--time-limit needs --method exact");
    options.time_limit = parse_option("--time-limit", arguments.time_limit, config::parse_duration);
    if (options.time_limit.count() <= 0) throw UsageError("--time-limit: must be more than 0");
  }
  if (!by_rate) options.max_trees = plan::kMaxTrees;  // Each part may need its own.
  if (!arguments.trees.empty()) {
    options.max_trees = parse_option("--trees", arguments.trees, [](const std::string& text) {
      return config::parse_integer(text, 1, plan::kMaxTrees);
    });
  }
  return options;
}

void check_jobs(const config::Fabric& fabric, const std::string& file) {
  if (fabric.jobs.empty()) throw plan::Error(file + " has no jobs to plan");
  for (const config::Fabric::Job& job : fabric.jobs) {
    std::map<plan::NodeId, uint32_t> ranks;
    for (const plan::NodeId worker : job.workers) {
      if (++ranks[worker] <= job.ranks_per_host || job.is_uneven) continue;
      throw plan::Error(fmt::format(
          "job '{}': host '{}' is listed twice; for several ranks a host, set 'ranks_per_host'",
          job.name, fabric.nodes[worker].name));
    }
  }
}

// A disconnected node is usually a mistake in the file, even if no job needs it.
void warn_if_disconnected(const config::Fabric& fabric) {
  const plan::NodeId start = fabric.jobs[0].workers[0];
  std::vector<bool> seen(fabric.nodes.size());
  seen[start] = true;
  for (std::vector<plan::NodeId> stack{start}; !stack.empty();) {
    const plan::NodeId node = stack.back();
    stack.pop_back();
    for (const plan::LinkId link : fabric.nodes[node].links) {
      const plan::NodeId peer = fabric.links[link].other_end(node);
      if (!seen[peer]) stack.push_back(peer);
      seen[peer] = true;
    }
  }
  const auto apart = std::find(seen.begin(), seen.end(), false);
  if (apart == seen.end()) return;
  std::cerr << "warning: the fabric is disconnected: no path joins '"
            << fabric.nodes[apart - seen.begin()].name << "' to '" << fabric.nodes[start].name
            << "'\n";
}

// Prints at most one line a second, and none in a short run.
std::function<void(const std::string&)> progress_on_stderr() {
  return [start = Clock::now(), last = Clock::now()](const std::string& line) mutable {
    if (Clock::now() - last < std::chrono::seconds(1)) return;
    last = Clock::now();
    std::cerr << '[' << in_seconds(last - start) << "] " << line << '\n';
  };
}

int run_plan(const PlanOptions& arguments) {
  plan::Options options = options_from(arguments);
  options.progress = progress_on_stderr();
  const config::Fabric fabric = config::load_fabric(arguments.fabric);
  check_jobs(fabric, arguments.fabric);
  const plan::Plan result = plan::make_plan(fabric, options);
  warn_if_disconnected(fabric);
  if (arguments.dot) {
    std::cout << plan::as_dot(fabric, result);
  } else {
    std::cout << (arguments.json ? plan::as_json : plan::as_text)(fabric, options, result);
  }
  return 0;
}

}  // namespace

Command plan_command() {
  const auto arguments = std::make_shared<PlanOptions>();
  return {.name = "plan",
          .summary = "Compute the trees of a fabric's jobs",
          .options = {{"fabric", "FILE", "The fabric file", &arguments->fabric, true},
                      {"--objective", "GOAL",
                       "rate, for the highest total; or traffic, for the fewest bytes times hops",
                       &arguments->objective},
                      {"--method", "METHOD", "fast, exact, or ecmp as a baseline for rate",
                       &arguments->method},
                      {"--min-rate", "RATE",
                       "The least that each job gets (default: the best floor found)",
                       &arguments->min_rate},
                      {"--one-way", "", "Load links only towards the root, as published figures do",
                       &arguments->one_way},
                      {"--one-level", "", "For traffic: aggregators send only to the root",
                       &arguments->one_level},
                      {"--no-rank-trees", "",
                       "Aggregate only in switches, as for jobs with WEIR_RANK_TREES=off",
                       &arguments->no_ranks},
                      {"--trees", "N",
                       "The most trees for a job (default: 16 for rate, 60 for traffic)",
                       &arguments->trees},
                      {"--time-limit", "TIME",
                       "When the exact method gives its best so far (default: 60s)",
                       &arguments->time_limit},
                      {"--seed", "N", "The same seed gives the same plan; also ECMP's hash seed",
                       &arguments->seed},
                      {"--json", "", "Print JSON", &arguments->json},
                      {"--dot", "", "Print a Graphviz drawing", &arguments->dot}},
          .run = [arguments](const std::vector<std::string>&) { return run_plan(*arguments); }};
}

}  // namespace weir::tools
