#include "ctrl/plan/dpus.hpp"

namespace weir::plan {
namespace {

bool passes_dpu_unsummed(const Fabric& fabric, const Job& job, const Flow& flow) {
  const Fabric::Node& next = fabric.nodes[flow.path[1]];
  return next.role == Fabric::Role::kDpu && next.memory_bytes != 0 && flow.links.size() > 1 &&
         !fabric.nodes[flow.child()].aggregates() &&
         std::ranges::count(job.spec->workers, flow.child()) > 1;
}

// `room` is indexed by site.
void split_flows(const Network& network, const Job& job, Tree& tree, std::vector<int64_t>& room) {
  const auto bytes = static_cast<int64_t>(job.memory_for(tree.parts));
  for (size_t index = 0; index < tree.flows.size(); ++index) {
    Flow& flow = tree.flows[index];
    if (!passes_dpu_unsummed(network.fabric(), job, flow)) continue;
    const NodeId dpu = flow.path[1];
    int64_t& left = room[network.site(dpu)];
    if (left < bytes || dpu == tree.root || tree.flow_from(dpu) != nullptr) continue;
    left -= bytes;
    const Flow first{{flow.child(), dpu}, {flow.links.front()}};
    flow.path.erase(flow.path.begin());
    flow.links.erase(flow.links.begin());
    tree.flows.insert(tree.flows.begin() + index++, first);
  }
}

}  // namespace

void sum_on_dpus(const Problem& problem, Plan& plan) {
  const auto for_new_trees = [&](const auto& visit) {
    for (const Job& job : problem.jobs) {
      if (!job.options.kept.empty()) continue;
      for (Tree& tree : plan.jobs[job.index].trees) visit(job, tree);
    }
  };
  std::vector<int64_t> room = problem.room;
  for_new_trees([&](const Job& job, const Tree& tree) {
    for (const NodeId node : tree.switch_aggregators()) {
      room[problem.network.site(node)] -= static_cast<int64_t>(job.memory_for(tree.parts));
    }
  });
  for_new_trees([&](const Job& job, Tree& tree) { split_flows(problem.network, job, tree, room); });
}

}  // namespace weir::plan
