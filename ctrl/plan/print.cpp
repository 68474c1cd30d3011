#include "ctrl/plan/print.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "ctrl/plan/model/problem.hpp"
#include "ctrl/plan/ring.hpp"
#include "dataplane/base/text.hpp"

namespace weir::plan {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kMostNames = 6;

std::string rate_and_parts(const Tree& tree) {
  if (tree.is_standby()) return "standby";
  if (tree.parts.empty()) return rate_text(tree.rate_bps);
  return fmt::format("{}, {} {}", rate_text(tree.rate_bps),
                     tree.parts.size() == 1 ? "part" : "parts",
                     listed(tree.parts, kMostNames, std::identity{}));
}

Ring sum_of(const std::vector<Ring>& all) {
  Ring sum;
  for (const Ring& ring : all) {
    sum.rate_bps += ring.rate_bps;
    sum.traffic_bytes += ring.traffic_bytes;
  }
  return sum;
}

std::string beside_bound(double value, double bound, std::string (*text)(double)) {
  const double gap = std::abs(value - bound);
  if (gap <= 1e-6 * bound + 1) return "optimal";
  if (bound == 0) return "no bound";
  return fmt::format("bound {}, gap {:.2f}%", text(bound), 100 * gap / bound);
}

uint64_t whole(double value) { return static_cast<uint64_t>(std::round(value)); }

Json tree_json(const Fabric& fabric, const Tree& tree) {
  Json json{{"rate_bps", whole(tree.rate_bps)},
            {"parts", tree.parts},
            {"root", fabric.nodes[tree.root].name},
            {"flows", Json::array()},
            {"links", Json::array()},
            {"in_ranks", Json::array()}};
  for (const NodeId node : tree.in_ranks) json["in_ranks"].push_back(fabric.nodes[node].name);
  for (const Flow& flow : tree.flows) {
    Json path = Json::array();
    for (const NodeId node : flow.path) path.push_back(fabric.nodes[node].name);
    json["flows"].push_back(std::move(path));
    json["links"].push_back(flow.links);
  }
  return json;
}

// Graphviz reads escapes and entities even inside quotes.
std::string dot_string(const std::string& text) {
  std::string escaped = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    escaped += letter == '&' ? "&amp;" : std::string(1, letter);
  }
  return escaped + '"';
}

std::string tree_dot(const Fabric& fabric, const Tree& tree, const std::string& id) {
  const auto name = [&](NodeId node) { return fabric.nodes[node].name; };
  const std::vector<NodeId> aggregators = tree.aggregators();
  const auto draw = [&](NodeId node) {
    const bool aggregates = std::ranges::count(aggregators, node) != 0;
    return fmt::format("    {}_{} [label={}{}{}];\n", id, node, dot_string(name(node)),
                       aggregates ? ", shape=box, style=filled" : "",
                       node == tree.root ? ", peripheries=2" : "");
  };
  std::string text = draw(tree.root);
  for (const Flow& flow : tree.flows) {
    const std::vector<NodeId> passed(flow.path.begin() + 1, flow.path.end() - 1);
    text += fmt::format("{}    {}_{} -> {}_{} [label={}];\n", draw(flow.child()), id, flow.child(),
                        id, flow.parent(), dot_string(listed(passed, passed.size(), name)));
  }
  return text;
}

}  // namespace

std::string as_text(const Fabric& fabric, const Options& options, const Plan& plan) {
  const std::vector<Ring> ring = rings(fabric, options.failed_links);
  std::string text;
  for (size_t index = 0; index < plan.jobs.size(); ++index) {
    const JobPlan& job = plan.jobs[index];
    text += fmt::format("{}: {} on {} {}", fabric.jobs[index].name, rate_text(job.rate_bps()),
                        job.trees.size(), job.trees.size() == 1 ? "tree" : "trees");
    if (ring[index].rate_bps > 0)
      text += fmt::format(" (a ring: {})", rate_text(ring[index].rate_bps));
    for (const Tree& tree : job.trees) {
      const auto name = [&](NodeId node) {
        return fabric.nodes[node].name + (tree.is_in_rank(node) ? "'s rank" : "");
      };
      std::vector<NodeId> inner = tree.aggregators();
      inner.pop_back();
      text +=
          fmt::format("\n  {}: root {}{}{}", rate_and_parts(tree), name(tree.root),
                      inner.empty() ? "" : ", also summed at ", listed(inner, kMostNames, name));
    }
    text += '\n';
  }
  const Ring all = sum_of(ring);
  const bool by_rate = options.objective == Objective::kRate;
  text += fmt::format("\ntotal    {}{}\nslowest  {}\n", rate_text(plan.total_bps()),
                      by_rate ? fmt::format(" ({} at a floor of {})",
                                            beside_bound(plan.total_bps(), plan.bound, rate_text),
                                            rate_text(plan.floor_bps))
                              : "",
                      rate_text(plan.slowest_bps()));
  const double traffic = traffic_bytes(fabric, plan);
  if (traffic > 0) {
    text += fmt::format(
        "traffic  {}{}\n", bytes_text(traffic),
        by_rate ? "" : fmt::format(" ({})", beside_bound(traffic, plan.bound, bytes_text)));
  }
  if (all.rate_bps > 0) {
    text += fmt::format("rings    {}{}\n", rate_text(all.rate_bps),
                        traffic > 0 ? ", with traffic of " + bytes_text(all.traffic_bytes) : "");
  }
  return text;
}

std::string as_json(const Fabric& fabric, const Options& options, const Plan& plan) {
  const std::vector<Ring> ring = rings(fabric, options.failed_links);
  const Ring all = sum_of(ring);
  const bool by_rate = options.objective == Objective::kRate;
  Json json{{"version", 1},
            {"objective", by_rate ? "rate" : "traffic"},
            {"one_way", options.one_way},
            {"total_bps", whole(plan.total_bps())},
            {"slowest_bps", whole(plan.slowest_bps())},
            {"floor_bps", whole(plan.floor_bps)},
            {"traffic_bytes", whole(traffic_bytes(fabric, plan))},
            {by_rate ? "bound_bps" : "bound_bytes", whole(plan.bound)},
            {"ring_bps", whole(all.rate_bps)},
            {"ring_traffic_bytes", whole(all.traffic_bytes)},
            {"jobs", Json::object()}};
  for (size_t index = 0; index < plan.jobs.size(); ++index) {
    Json job{{"rate_bps", whole(plan.jobs[index].rate_bps())},
             {"ring_bps", whole(ring[index].rate_bps)}};
    for (const Tree& tree : plan.jobs[index].trees) job["trees"].push_back(tree_json(fabric, tree));
    json["jobs"][fabric.jobs[index].name] = std::move(job);
  }
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string as_dot(const Fabric& fabric, const Plan& plan) {
  std::string text = "digraph plan {\n  rankdir=BT;\n  edge [fontsize=9];\n";
  for (size_t job = 0; job < plan.jobs.size(); ++job) {
    for (size_t index = 0; index < plan.jobs[job].trees.size(); ++index) {
      const Tree& tree = plan.jobs[job].trees[index];
      const std::string id = fmt::format("j{}t{}", job, index);
      text += fmt::format("  subgraph cluster_{} {{\n    label={};\n{}  }}\n", id,
                          dot_string(fabric.jobs[job].name + ": " + rate_and_parts(tree)),
                          tree_dot(fabric, tree, id));
    }
  }
  return text + "}\n";
}

}  // namespace weir::plan
