#include "ctrl/controller/planning.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "ctrl/jobs/window_budget.hpp"
#include "ctrl/plan/model/problem.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::controller {
namespace {

// The exact planner's time is short, because a job may be waiting with no tree left.
constexpr auto kExactTime = std::chrono::seconds(3);
// Each tree takes a few buffers beyond its parts' own.
constexpr uint64_t kMarginBuffers = 64;

Fabric::Job planned_spec(const JobInfo& job) {
  Fabric::Job spec = job.spec;
  if (!job.reserves_parts()) spec.part_bytes.clear();
  return spec;
}

// Says why a new tree cannot aggregate at the node, or nothing.
std::string refusal(NodeId node, const FabricState& state, const Capacities& free) {
  if (std::string obstacle = state.obstacle(node); !obstacle.empty()) return obstacle;
  const AggregatorView& view = *state.view(node);
  const uint64_t least = uint64_t{2} * jobs::kMinWindow * view.lanes * buffer_bytes(view);
  if (free[node].trees != 0 && free[node].bytes >= least) return {};
  return fmt::format("switch '{}' is full", state.name(node));
}

// The planners have one size of buffer for all switches: the largest.
uint64_t largest_buffer(const FabricState& state) {
  uint64_t largest = 1;
  for (NodeId node = 0; node < state.fabric().nodes.size(); ++node) {
    if (state.view(node) != nullptr && state.fabric().nodes[node].memory_bytes != 0) {
      largest = std::max(largest, buffer_bytes(*state.view(node)));
    }
  }
  return largest;
}

// Sets each node's memory to what is free. Returns the first refusal, as a hint for errors.
std::string offer_memory(Fabric& fabric, const FabricState& state, const Capacities& free,
                         uint64_t unit) {
  std::string first_refusal;
  for (NodeId node = 0; node < fabric.nodes.size(); ++node) {
    uint64_t& memory = fabric.nodes[node].memory_bytes;
    if (memory == 0) continue;
    const std::string refused = refusal(node, state, free);
    if (first_refusal.empty()) first_refusal = refused;
    const uint64_t buffers =
        refused.empty() ? free[node].bytes / buffer_bytes(*state.view(node)) : 0;
    memory = (buffers - std::min(buffers / 16, kMarginBuffers)) * unit;
  }
  return first_refusal;
}

// Adds back the memory that kept trees hold, because the planners subtract it again.
void add_kept_memory(Fabric& fabric, const FabricState& state, const Demand& demand,
                     double factor) {
  for (const plan::Tree& tree : demand.kept) {
    uint64_t bytes = 1;
    for (const uint32_t part : tree.parts) {
      bytes += static_cast<uint64_t>(std::ceil(factor * demand.job->spec.part_bytes[part]));
    }
    for (const NodeId node : tree.switch_aggregators()) {
      if (state.fabric().nodes[node].memory_bytes != 0) fabric.nodes[node].memory_bytes += bytes;
    }
  }
}

// Drops the roots that cannot aggregate now. If that would be all, it keeps them and says why.
std::string drop_unusable_roots(Fabric::Job& spec, const FabricState& state,
                                const Capacities& free) {
  const auto is_unusable = [&](NodeId root) { return !refusal(root, state, free).empty(); };
  if (!spec.roots.empty() && std::ranges::all_of(spec.roots, is_unusable))
    return refusal(spec.roots.front(), state, free);
  std::erase_if(spec.roots, is_unusable);
  return {};
}

plan::Flow shortest_working_flow(NodeId from, NodeId to, const FabricState& state) {
  const Fabric& fabric = state.fabric();
  std::map<NodeId, LinkId> onward = {{to, 0}};
  std::vector<NodeId> queue = {to};
  for (size_t next = 0; next < queue.size(); ++next) {
    const NodeId node = queue[next];
    if (node != to && fabric.nodes[node].role == Fabric::Role::kHost) continue;
    for (const LinkId link : fabric.nodes[node].links) {
      const NodeId peer = fabric.links[link].other_end(node);
      if (!state.has_failed(link) && onward.emplace(peer, link).second) queue.push_back(peer);
    }
  }
  if (!onward.contains(from)) {
    throw plan::Error(
        fmt::format("no path is left from '{}' to '{}'", state.name(from), state.name(to)));
  }
  plan::Flow flow{{from}};
  while (flow.parent() != to) {
    flow.links.push_back(onward[flow.parent()]);
    flow.path.push_back(fabric.links[flow.links.back()].other_end(flow.parent()));
  }
  return flow;
}

}  // namespace

plan::Plan plan_together(const std::vector<Demand>& demands, const FabricState& state,
                         const Capacities& free, plan::Options options) {
  Fabric fabric = state.fabric();
  fabric.jobs.clear();
  const uint64_t unit = largest_buffer(state);
  const std::string first_refusal = offer_memory(fabric, state, free, unit);
  for (const Demand& demand : demands) {
    Fabric::Job& spec = fabric.jobs.emplace_back(planned_spec(*demand.job));
    const std::string no_root = demand.kept.empty() ? drop_unusable_roots(spec, state, free) : "";
    const double factor = static_cast<double>(unit) / demand.job->params.chunk_bytes;
    add_kept_memory(fabric, state, demand, factor);
    const bool is_for_traffic = options.objective == plan::Objective::kTraffic;
    options.jobs.push_back({.max_trees = is_for_traffic ? wire::kMaxTrees : plan::kDefaultTrees,
                            .memory_factor = factor,
                            .kept = demand.kept,
                            .uses_ranks = demand.uses_ranks,
                            .uses_roots = no_root.empty()});
    if (!no_root.empty() && !plan::may_use_ranks(fabric, options, fabric.jobs.size() - 1))
      throw plan::Error("it has no root left: " + no_root);
  }
  options.failed_links = state.failed_links();
  options.time_limit = kExactTime;
  try {
    return plan::make_plan(fabric, options);
  } catch (const plan::Error& error) {
    const std::vector<std::string> faults = state.faults();
    const std::string& hint = faults.empty() ? first_refusal : faults.front();
    throw plan::Error(error.what() + (hint.empty() ? "" : " (" + hint + ")"));
  }
}

plan::Tree reproducible_tree(const JobInfo& job, const FabricState& state) {
  Fabric fabric = state.fabric();
  fabric.jobs = {planned_spec(job)};
  for (Fabric::Node& node : fabric.nodes) {
    if (node.management.empty()) node.memory_bytes = 0;
  }
  plan::Tree tree =
      plan::make_plan(fabric, {.uses_ranks = false, .max_trees = 1}).jobs.front().trees.front();
  try {
    for (const NodeId node : tree.aggregators()) {
      if (const std::string obstacle = state.obstacle(node); !obstacle.empty())
        throw plan::Error(obstacle);
    }
    for (plan::Flow& flow : tree.flows) {
      if (std::ranges::any_of(flow.links, [&](LinkId link) { return state.has_failed(link); })) {
        flow = shortest_working_flow(flow.child(), flow.parent(), state);
      }
    }
  } catch (const plan::Error& error) {
    throw plan::Error(
        fmt::format("a reproducible job must keep its grouping, but {}", error.what()));
  }
  return tree;
}

}  // namespace weir::controller
