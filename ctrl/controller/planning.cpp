#include "ctrl/controller/planning.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::controller {
namespace {

// A job with no tree left waits only so long.
constexpr auto kExactTime = std::chrono::seconds(3);
// Each tree takes a few buffers beyond its parts' own.
constexpr uint64_t kMarginBuffers = 64;
constexpr double kLeastGain = 1.1;
constexpr double kMostLoss = 0.95;

Fabric::Job planned_spec(const Job& job) {
  Fabric::Job spec = job.spec;
  if (!job.reserves_parts()) spec.part_bytes.clear();
  return spec;
}

// Why a new tree cannot aggregate there, or nothing.
std::string refusal(NodeId node, const Survey& survey, const Rooms& rooms) {
  if (std::string obstacle = survey.obstacle(node); !obstacle.empty()) return obstacle;
  const AggregatorView& view = *survey.view(node);
  const uint64_t least = uint64_t{2} * kMinWindow * view.lanes * buffer_bytes(view);
  if (rooms[node].trees != 0 && rooms[node].bytes >= least) return {};
  return fmt::format("switch '{}' is full", survey.name(node));
}

// The planners have one size of buffer for all switches: the largest.
uint64_t largest_buffer(const Survey& survey) {
  uint64_t largest = 1;
  for (NodeId node = 0; node < survey.fabric().nodes.size(); ++node) {
    if (survey.view(node) != nullptr && survey.fabric().nodes[node].memory_bytes != 0) {
      largest = std::max(largest, buffer_bytes(*survey.view(node)));
    }
  }
  return largest;
}

// Returns why the first node that has none to give does not.
std::string offer_memory(Fabric& fabric, const Survey& survey, const Rooms& rooms, uint64_t unit) {
  std::string first_refusal;
  for (NodeId node = 0; node < fabric.nodes.size(); ++node) {
    uint64_t& memory = fabric.nodes[node].memory_bytes;
    if (memory == 0) continue;
    const std::string refused = refusal(node, survey, rooms);
    if (first_refusal.empty()) first_refusal = refused;
    const uint64_t buffers =
        refused.empty() ? rooms[node].bytes / buffer_bytes(*survey.view(node)) : 0;
    memory = (buffers - std::min(buffers / 16, kMarginBuffers)) * unit;
  }
  return first_refusal;
}

// Kept trees have their memory already, and the planners take it off again.
void add_kept_memory(Fabric& fabric, const Survey& survey, const Wish& wish, double factor) {
  for (const plan::Tree& tree : wish.kept) {
    uint64_t bytes = 1;
    for (const uint32_t part : tree.parts) {
      bytes += static_cast<uint64_t>(std::ceil(factor * wish.job->spec.part_bytes[part]));
    }
    for (const NodeId node : tree.aggregators()) {
      if (survey.fabric().nodes[node].memory_bytes != 0) fabric.nodes[node].memory_bytes += bytes;
    }
  }
}

void drop_unusable_roots(Fabric::Job& spec, const Survey& survey, const Rooms& rooms) {
  if (spec.roots.empty()) return;
  const std::string first_refusal = refusal(spec.roots.front(), survey, rooms);
  std::erase_if(spec.roots, [&](NodeId root) { return !refusal(root, survey, rooms).empty(); });
  if (spec.roots.empty()) throw plan::Error("it has no root left: " + first_refusal);
}

plan::Flow shortest_working_flow(NodeId from, NodeId to, const Survey& survey) {
  const Fabric& fabric = survey.fabric();
  std::map<NodeId, LinkId> onward = {{to, 0}};
  std::vector<NodeId> queue = {to};
  for (size_t next = 0; next < queue.size(); ++next) {
    const NodeId node = queue[next];
    if (node != to && fabric.nodes[node].role == Fabric::Role::kHost) continue;
    for (const LinkId link : fabric.nodes[node].links) {
      const NodeId peer = fabric.links[link].other_end(node);
      if (!survey.has_failed(link) && onward.emplace(peer, link).second) queue.push_back(peer);
    }
  }
  if (!onward.contains(from)) {
    throw plan::Error(
        fmt::format("no path is left from '{}' to '{}'", survey.name(from), survey.name(to)));
  }
  plan::Flow flow{{from}};
  while (flow.parent() != to) {
    flow.links.push_back(onward[flow.parent()]);
    flow.path.push_back(fabric.links[flow.links.back()].other_end(flow.parent()));
  }
  return flow;
}

}  // namespace

plan::Plan plan_together(const std::vector<Wish>& wishes, const Survey& survey, const Rooms& rooms,
                         plan::Options options) {
  Fabric fabric = survey.fabric();
  fabric.jobs.clear();
  const uint64_t unit = largest_buffer(survey);
  const std::string first_refusal = offer_memory(fabric, survey, rooms, unit);
  for (const Wish& wish : wishes) {
    Fabric::Job& spec = fabric.jobs.emplace_back(planned_spec(*wish.job));
    if (wish.kept.empty()) drop_unusable_roots(spec, survey, rooms);
    const double factor = static_cast<double>(unit) / wish.job->params.chunk_bytes;
    add_kept_memory(fabric, survey, wish, factor);
    const bool is_for_traffic = options.objective == plan::Objective::kTraffic;
    options.jobs.push_back({.max_trees = is_for_traffic ? wire::kMaxTrees : plan::kDefaultTrees,
                            .memory_factor = factor,
                            .kept = wish.kept});
  }
  options.failed_links = survey.failed_links();
  options.time_limit = kExactTime;
  try {
    return plan::make_plan(fabric, options);
  } catch (const plan::Error& error) {
    const std::vector<std::string> troubles = survey.troubles();
    const std::string& hint = troubles.empty() ? first_refusal : troubles.front();
    throw plan::Error(error.what() + (hint.empty() ? "" : " (" + hint + ")"));
  }
}

plan::Tree repeatable_tree(const Job& job, const Survey& survey) {
  Fabric fabric = survey.fabric();
  fabric.jobs = {planned_spec(job)};
  for (Fabric::Node& node : fabric.nodes) {
    if (node.management.empty()) node.memory_bytes = 0;
  }
  plan::Tree tree = plan::make_plan(fabric, {.max_trees = 1}).jobs.front().trees.front();
  try {
    for (const NodeId node : tree.aggregators()) {
      if (const std::string obstacle = survey.obstacle(node); !obstacle.empty())
        throw plan::Error(obstacle);
    }
    for (plan::Flow& flow : tree.flows) {
      if (std::ranges::any_of(flow.links, [&](LinkId link) { return survey.has_failed(link); })) {
        flow = shortest_working_flow(flow.child(), flow.parent(), survey);
      }
    }
  } catch (const plan::Error& error) {
    throw plan::Error(
        fmt::format("a reproducible job must keep its grouping, but {}", error.what()));
  }
  return tree;
}

bool is_clearly_better(const plan::Plan& plan, const plan::Plan& than) {
  const double total = plan.total_bps();
  const double slowest = plan.slowest_bps();
  if (slowest > than.slowest_bps() * kLeastGain) return true;
  return total > than.total_bps() * kLeastGain && slowest >= than.slowest_bps() * kMostLoss;
}

}  // namespace weir::controller
