#include "ctrl/controller/deployment.hpp"

#include <algorithm>
#include <future>

#include "ctrl/controller/note.hpp"
#include "dataplane/base/secret.hpp"
#include "dataplane/base/text.hpp"

namespace weir::controller {
namespace {

// A reproducible job's grouping may not depend on what works today.
std::vector<NodeId> summing_hosts(const Job& job, const Survey& survey, const Rooms& rooms) {
  std::map<NodeId, size_t> ranks_on;
  for (const NodeId worker : job.spec.workers) ++ranks_on[worker];
  std::vector<NodeId> hosts;
  for (const auto& [host, ranks] : ranks_on) {
    const bool can_sum = job.params.reproducible
                             ? !survey.fabric().nodes[host].management.empty()
                             : survey.obstacle(host).empty() && rooms[host].bytes != 0;
    if (ranks > 1 && can_sum) hosts.push_back(host);
  }
  return hosts;
}

void install_tree(LaidTree& tree, const std::string& note, Switches& switches) {
  for (const auto& [node, pins] : tree.pins) switches.set_pins(node, tree.key(), pins);
  for (LaidTree::Aggregator& each : tree.aggregators) {
    jobs::Installation installation = each.installation;
    installation.params = tree.recipe.params;
    if (each.parent) {
      installation.parent->tree = tree.aggregators[*each.parent].installed.tree;
    } else {
      installation.note = note;
    }
    each.installed = switches.install(each.node, installation);
  }
}

// Where a switch does not do its part, a lease or the next survey sees to it.
void try_to(const std::function<void()>& call) {
  try {
    call();
  } catch (const std::runtime_error&) {
    return;
  }
}

bool has_pins(const AggregatorView& view, const LaidTree& tree) {
  return std::ranges::count(view.pinned, tree.key()) != 0;
}

}  // namespace

std::vector<plan::Tree> Deployment::shapes() const {
  std::vector<plan::Tree> all;
  for (const LaidTree& tree : trees) all.push_back(tree.recipe.shape);
  return all;
}

uint64_t Deployment::memory_bytes() const {
  uint64_t bytes = 0;
  for (const LaidTree& tree : trees) {
    for (const LaidTree::Aggregator& each : tree.aggregators) bytes += each.memory_bytes;
  }
  return bytes;
}

wire::RankPlan Deployment::plan_for(uint16_t rank) const {
  wire::RankPlan plan;
  if (job->reserves_parts()) plan.parts.resize(job->spec.part_bytes.size());
  for (const LaidTree& tree : trees) {
    for (const uint32_t part : tree.recipe.shape.parts) {
      plan.parts.at(part) = {job->spec.part_bytes[part], plan.trees.size()};
    }
    const LaidTree::Seat& seat = tree.seats[rank];
    const LaidTree::Aggregator& parent = tree.aggregators[seat.aggregator];
    const jobs::Installation::Child& child = parent.installation.children[seat.child];
    const wire::Admit terms{.tree = parent.installed.tree,
                            .child = seat.child,
                            .nonce = child.nonce,
                            .params = tree.recipe.params,
                            .lease_ms = parent.installed.lease_ms,
                            .member = child.members.first,
                            .uses_acks = tree.recipe.uses_acks,
                            .max_in_flight = tree.recipe.max_in_flight};
    plan.trees.push_back({terms, seat.endpoint.address, seat.endpoint.port, tree.recipe.share});
  }
  return plan;
}

std::string Deployment::damage(const Survey& survey) const {
  if (!is_whole) return "not all of its trees were found";
  for (const LaidTree& tree : trees) {
    for (const plan::Flow& flow : tree.recipe.shape.flows) {
      for (size_t hop = 0; hop < flow.links.size(); ++hop) {
        if (!survey.has_failed(flow.links[hop])) continue;
        return fmt::format("the link between '{}' and '{}' has failed", survey.name(flow.path[hop]),
                           survey.name(flow.path[hop + 1]));
      }
    }
    for (const LaidTree::Aggregator& each : tree.aggregators) {
      if (std::string obstacle = survey.obstacle(each.node); !obstacle.empty()) return obstacle;
      if (survey.tree(each.node, tree.key()) == nullptr) {
        return fmt::format("a tree has ended at '{}'", survey.name(each.node));
      }
    }
  }
  return {};
}

bool is_dead(const LaidTree& tree, const Survey& survey) {
  const auto has_ended = [&](const LaidTree::Aggregator& each) {
    return survey.view(each.node) != nullptr && survey.tree(each.node, tree.key()) == nullptr;
  };
  const auto is_cut = [&](const plan::Flow& flow) {
    return std::ranges::any_of(flow.links, [&](LinkId link) { return survey.is_down(link); });
  };
  return std::ranges::any_of(tree.aggregators, has_ended) ||
         std::ranges::any_of(tree.recipe.shape.flows, is_cut);
}

Deployment prepare(std::shared_ptr<const Job> job, uint32_t version,
                   const std::vector<plan::Tree>& shapes, const Survey& survey, Rooms& rooms,
                   uint64_t quota_bytes) {
  Deployment made{std::move(job), version, random_secret()};
  const std::vector<NodeId> hosts = summing_hosts(*made.job, survey, rooms);
  for (const plan::Tree& shape : shapes) {
    wire::TreeParams params = made.job->params;
    params.key = random_secret();
    params.first_sequence = static_cast<uint32_t>(random_secret());
    made.trees.push_back(lay_out(*made.job, {shape, hosts, params}, survey));
  }
  Rooms left = rooms;
  size_trees(*made.job, made.trees, survey, left, quota_bytes);
  rooms = std::move(left);
  return made;
}

void install(Deployment& deployment, Switches& switches, const Survey& survey) {
  try {
    std::vector<std::future<void>> tasks;  // Each waits for its thread when it goes.
    for (size_t index = 0; index < deployment.trees.size(); ++index) {
      tasks.push_back(
          std::async(std::launch::async, install_tree, std::ref(deployment.trees[index]),
                     write_note(deployment, index, survey.fabric()), std::ref(switches)));
    }
    for (std::future<void>& task : tasks) task.get();
  } catch (const std::exception&) {
    const Survey after = switches.fresh_survey();
    for (const LaidTree& tree : deployment.trees) remove(tree, switches, after);
    throw;
  }
}

void remove(const LaidTree& tree, Switches& switches, const Survey& survey) {
  std::vector<std::future<void>> tasks;  // One for each switch, so that timeouts do not add up.
  for (const LaidTree::Aggregator& each : tree.aggregators) {
    if (survey.tree(each.node, tree.key()) == nullptr) continue;
    tasks.push_back(
        std::async(std::launch::async, try_to, [&] { switches.remove(each.node, tree.key()); }));
  }
  for (const auto& entry : tree.pins) {
    const NodeId node = entry.first;
    if (survey.view(node) == nullptr || !has_pins(*survey.view(node), tree)) continue;
    tasks.push_back(std::async(std::launch::async, try_to,
                               [&, node] { switches.set_pins(node, tree.key(), {}); }));
  }
}

void restore_pins(const Deployment& deployment, Switches& switches, const Survey& survey) {
  for (const LaidTree& tree : deployment.trees) {
    for (const auto& entry : tree.pins) {
      const AggregatorView* const view = survey.view(entry.first);
      if (view == nullptr || has_pins(*view, tree) || is_dead(tree, survey)) continue;
      try_to([&] { switches.set_pins(entry.first, tree.key(), entry.second); });
    }
  }
}

}  // namespace weir::controller
