#include "ctrl/plan/plan.hpp"

#include <algorithm>
#include <set>

namespace weir::plan {

std::vector<NodeId> Tree::aggregators() const {
  std::set<NodeId> parents;
  std::vector<NodeId> found;
  for (const Flow& flow : flows) {
    if (parents.contains(flow.child())) found.push_back(flow.child());
    parents.insert(flow.parent());
  }
  found.push_back(root);
  return found;
}

std::vector<NodeId> Tree::switch_aggregators() const {
  std::vector<NodeId> found = aggregators();
  std::erase_if(found, [&](NodeId node) { return is_in_rank(node); });
  return found;
}

bool Tree::is_in_rank(NodeId node) const { return std::ranges::binary_search(in_ranks, node); }

std::vector<NodeId> Tree::children(NodeId parent) const {
  std::vector<NodeId> found;
  for (const Flow& flow : flows) {
    if (flow.parent() == parent) found.push_back(flow.child());
  }
  return found;
}

const Flow* Tree::flow_from(NodeId child) const {
  const auto found = std::ranges::find(flows, child, &Flow::child);
  return found == flows.end() ? nullptr : &*found;
}

double JobPlan::rate_bps() const {
  double sum = 0;
  for (const Tree& tree : trees) sum += tree.rate_bps;
  return sum;
}

double Plan::total_bps() const {
  double sum = 0;
  for (const JobPlan& job : jobs) sum += job.rate_bps();
  return sum;
}

double Plan::slowest_bps() const {
  return jobs.empty() ? 0 : std::ranges::min_element(jobs, {}, &JobPlan::rate_bps)->rate_bps();
}

double traffic_bytes(const Fabric::Job& job, const JobPlan& plan) {
  double sum = 0;
  for (const Tree& tree : plan.trees) {
    for (const Flow& flow : tree.flows) {
      sum += static_cast<double>(part_bytes(job, tree.parts) * flow.links.size());
    }
  }
  return sum;
}

double traffic_bytes(const Fabric& fabric, const Plan& plan) {
  double sum = 0;
  for (size_t j = 0; j < plan.jobs.size(); ++j) sum += traffic_bytes(fabric.jobs[j], plan.jobs[j]);
  return sum;
}

std::vector<NodeId> shared_switches(const std::vector<Tree>& trees) {
  std::vector<NodeId> shared;
  for (const Tree& tree : trees) {
    const std::vector<NodeId> summing = tree.switch_aggregators();
    std::set<NodeId> used(summing.begin(), summing.end());
    for (const Flow& flow : tree.flows) used.insert(flow.path.begin() + 1, flow.path.end() - 1);
    if (&tree == &trees.front()) shared.assign(used.begin(), used.end());
    std::erase_if(shared, [&](NodeId node) { return !used.contains(node); });
  }
  return shared;
}

uint64_t part_bytes(const Fabric::Job& job, const std::vector<uint32_t>& parts) {
  uint64_t sum = 0;
  for (const uint32_t part : parts) sum += job.part_bytes[part];
  return sum;
}

}  // namespace weir::plan
