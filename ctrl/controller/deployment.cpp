#include "ctrl/controller/deployment.hpp"

#include <algorithm>
#include <future>

#include "ctrl/controller/pooling.hpp"
#include "ctrl/controller/recovery.hpp"
#include "dataplane/base/secret.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/rank_aggregator.hpp"

namespace weir::controller {
namespace {

// A reproducible job's grouping may not depend on what works today.
std::vector<NodeId> summing_hosts(const JobInfo& job, const FabricState& state,
                                  const Capacities& free) {
  std::map<NodeId, size_t> ranks_on;
  for (const NodeId worker : job.spec.workers) ++ranks_on[worker];
  std::vector<NodeId> hosts;
  for (const auto& [host, ranks] : ranks_on) {
    const bool can_sum = job.params.reproducible
                             ? !state.fabric().nodes[host].management.empty()
                             : state.obstacle(host).empty() && free[host].bytes != 0;
    if (ranks > 1 && can_sum) hosts.push_back(host);
  }
  return hosts;
}

// Each of them has room for all the job's trees, so that it is never a reason to refuse the job.
std::vector<NodeId> pooling_switches(const plan::Tree& shape, size_t trees,
                                     const FabricState& state, const Capacities& free) {
  std::vector<NodeId> switches = first_hops_in_common(shape);
  std::erase_if(switches, [&](NodeId node) {
    return !state.fabric().nodes[node].aggregates() || !state.obstacle(node).empty() ||
           free[node].trees < trees;
  });
  return switches;
}

void install_tree(CompiledTree& tree, const std::string& record, Switches& switches) {
  for (const auto& [node, pins] : tree.pins) switches.set_pins(node, tree.key(), pins);
  for (CompiledTree::Aggregator& each : tree.aggregators) {
    if (each.rank) continue;  // It gets its part with its plan.
    jobs::Installation installation = each.installation;
    installation.params = tree.inputs.params;
    if (each.parent) {
      installation.parent->tree = tree.aggregators[*each.parent].installed.tree;
    } else {
      installation.note = record;
    }
    each.installed = switches.install(each.node, installation);
  }
}

wire::RankPlan::Aggregator part_of(const CompiledTree& tree, const CompiledTree::Aggregator& own,
                                   size_t index) {
  wire::RankPlan::Aggregator part{.tree = static_cast<uint16_t>(index),
                                  .ranks = own.installation.ranks};
  for (const jobs::Installation::Child& child : own.installation.children) {
    part.children.push_back({child.nonce, child.members, child.is_aggregator});
  }
  if (const auto& parent = own.installation.parent) {
    part.parent = {.nonce = parent->nonce,
                   .address = parent->endpoint.address,
                   .source = *parent->via,
                   .port = parent->endpoint.port,
                   .tree = tree.aggregators[*own.parent].installed.tree,
                   .child = parent->child};
  }
  return part;
}

// Ignores a failed request, because a lease or the next reconciler step makes up for it.
void try_to(const std::function<void()>& call) {
  try {
    call();
  } catch (const std::runtime_error&) {
    return;
  }
}

bool has_pins(const AggregatorView& view, const CompiledTree& tree) {
  return std::ranges::count(view.pinned, tree.key()) != 0;
}

}  // namespace

std::vector<plan::Tree> Deployment::shapes() const {
  std::vector<plan::Tree> all;
  for (const CompiledTree& tree : trees) all.push_back(tree.inputs.shape);
  return all;
}

uint64_t Deployment::memory_bytes() const {
  uint64_t bytes = 0;
  for (const CompiledTree& tree : trees) {
    for (const CompiledTree::Aggregator& each : tree.aggregators) bytes += each.memory_bytes;
  }
  return bytes;
}

wire::RankPlan Deployment::plan_for(uint16_t rank) const {
  wire::RankPlan plan;
  if (job->reserves_parts()) plan.parts.resize(job->spec.part_bytes.size());
  for (const CompiledTree& tree : trees) {
    for (const uint32_t part : tree.inputs.shape.parts) {
      plan.parts.at(part) = {job->spec.part_bytes[part], plan.trees.size()};
    }
    const CompiledTree::ChildEntry& entry = tree.ranks[rank];
    const CompiledTree::Aggregator& parent = tree.aggregators[entry.aggregator];
    const jobs::Installation::Child& child = parent.installation.children[entry.child];
    const wire::Admit admit{.tree = parent.installed.tree,
                            .child = entry.child,
                            .nonce = child.nonce,
                            .params = tree.inputs.params,
                            .lease_ms = parent.installed.lease_ms,
                            .member = child.members.first,
                            .uses_acks = tree.inputs.uses_acks,
                            .max_in_flight = tree.inputs.max_in_flight};
    if (parent.rank == rank) plan.aggregators.push_back(part_of(tree, parent, plan.trees.size()));
    plan.trees.push_back({admit, entry.endpoint.address, entry.endpoint.port, tree.inputs.share,
                          tree.needs_ranks(), parent.rank});
  }
  return plan;
}

std::string Deployment::damage(const FabricState& state) const {
  if (!is_whole) return "not all of its trees were found";
  for (const CompiledTree& tree : trees) {
    for (const plan::Flow& flow : tree.inputs.shape.flows) {
      for (size_t hop = 0; hop < flow.links.size(); ++hop) {
        if (!state.has_failed(flow.links[hop])) continue;
        return fmt::format("the link between '{}' and '{}' has failed", state.name(flow.path[hop]),
                           state.name(flow.path[hop + 1]));
      }
    }
    for (const CompiledTree::Aggregator& each : tree.in_switches()) {
      if (std::string obstacle = state.obstacle(each.node); !obstacle.empty()) return obstacle;
      if (state.tree(each.node, tree.key()) == nullptr) {
        return fmt::format("a tree has ended at '{}'", state.name(each.node));
      }
    }
  }
  return {};
}

bool is_dead(const CompiledTree& tree, const FabricState& state) {
  const auto has_ended = [&](const CompiledTree::Aggregator& each) {
    return state.view(each.node) != nullptr && state.tree(each.node, tree.key()) == nullptr;
  };
  const auto is_cut = [&](const plan::Flow& flow) {
    return std::ranges::any_of(flow.links, [&](LinkId link) { return state.is_down(link); });
  };
  return std::ranges::any_of(tree.in_switches(), has_ended) ||
         std::ranges::any_of(tree.inputs.shape.flows, is_cut);
}

Deployment prepare(std::shared_ptr<const JobInfo> job, uint32_t version,
                   const std::vector<plan::Tree>& shapes, const FabricState& state,
                   Capacities& free, uint64_t quota_bytes) {
  Deployment made{std::move(job), version, random_secret()};
  const std::vector<NodeId> hosts = summing_hosts(*made.job, state, free);
  // Free slots would change a reproducible job's grouping, and no quota counts them.
  const bool may_pool = !made.job->params.reproducible && quota_bytes == UINT64_MAX;
  for (const plan::Tree& shape : shapes) {
    const auto pooling = may_pool && !shape.parts.empty()
                             ? pooling_switches(shape, shapes.size(), state, free)
                             : std::vector<NodeId>();
    wire::TreeParams params = made.job->params;
    params.key = random_secret();
    params.first_sequence = static_cast<uint32_t>(random_secret());
    const CompiledTree::Inputs inputs{
        .shape = shape,
        .summing_hosts = hosts,
        .pooling_switches = pooling,
        .params = params,
        .number_in_ranks = wire::number_in_ranks(version, made.trees.size())};
    made.trees.push_back(compile_tree(*made.job, inputs, state));
  }
  Capacities left = free;
  size_trees(*made.job, made.trees, state, left, quota_bytes);
  free = std::move(left);
  return made;
}

void install(Deployment& deployment, Switches& switches, const FabricState& state) {
  try {
    std::vector<std::future<void>> tasks;  // A future's destructor waits for its thread.
    for (size_t index = 0; index < deployment.trees.size(); ++index) {
      tasks.push_back(
          std::async(std::launch::async, install_tree, std::ref(deployment.trees[index]),
                     write_record(deployment, index, state.fabric()), std::ref(switches)));
    }
    for (std::future<void>& task : tasks) task.get();
  } catch (const std::exception&) {
    const FabricState after = switches.fresh_state();
    for (const CompiledTree& tree : deployment.trees) remove(tree, switches, after);
    throw;
  }
}

void remove(const CompiledTree& tree, Switches& switches, const FabricState& state) {
  std::vector<std::future<void>> tasks;  // One for each switch, so that timeouts do not add up.
  for (const CompiledTree::Aggregator& each : tree.aggregators) {
    if (state.tree(each.node, tree.key()) == nullptr) continue;
    tasks.push_back(
        std::async(std::launch::async, try_to, [&] { switches.remove(each.node, tree.key()); }));
  }
  for (const auto& entry : tree.pins) {
    const NodeId node = entry.first;
    if (state.view(node) == nullptr || !has_pins(*state.view(node), tree)) continue;
    tasks.push_back(std::async(std::launch::async, try_to,
                               [&, node] { switches.set_pins(node, tree.key(), {}); }));
  }
}

void restore_pins(const Deployment& deployment, Switches& switches, const FabricState& state) {
  for (const CompiledTree& tree : deployment.trees) {
    for (const auto& entry : tree.pins) {
      const AggregatorView* const view = state.view(entry.first);
      if (view == nullptr || has_pins(*view, tree) || is_dead(tree, state)) continue;
      try_to([&] { switches.set_pins(entry.first, tree.key(), entry.second); });
    }
  }
}

}  // namespace weir::controller
