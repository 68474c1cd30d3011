#include "ctrl/plan/rate/embedding.hpp"

#include <bit>
#include <cmath>
#include <map>

#include "ctrl/plan/model/paths.hpp"
#include "ctrl/plan/model/tree_editor.hpp"

namespace weir::plan {
namespace {

class Table {
 public:
  Table(const Network& network, const Job& job, const Roles& roles, const Prices& prices,
        const Groups& groups)
      : network_(network), job_(job), roles_(roles), prices_(prices), groups_(groups) {
    for (const auto& terminal : job.terminals) {
      Paths& paths = alone_.emplace_back(network, prices);
      const Site own = network.site(terminal[0]);
      if (own != kNone && roles[own].merges) paths.put_at(own, 0);
      paths.start_at(terminal[0], 0);
      paths.finish(roles);
    }
    for (uint32_t group = 0; group < groups.size(); ++group) fill(group);
  }

  Embedding cheapest() const {
    const Paths& whole = summed_.back();
    Site root = kNone;
    double least = kInfinity;
    for (Site site = 0; site < roles_.size(); ++site) {
      if (!roles_[site].is_root || whole.cost(site) >= least) continue;
      root = site;
      least = whole.cost(site);
    }
    if (root == kNone) return {{}, kInfinity};
    TreeEditor editor(network_, job_, Tree{.root = network_.node(root)});
    trace_sum(groups_.size() - 1, root, editor);
    editor.simplify();
    return {editor.tree(), least};
  }

 private:
  bool is_one_worker(uint32_t group) const {
    return group < job_.terminals.size() && job_.terminals[group].size() == 1;
  }

  // The cost of getting the group's data to each site as two inputs or more.
  std::vector<double> in_pieces(uint32_t group) const {
    std::vector<double> cost(network_.sites(), kInfinity);
    if (group < job_.terminals.size()) {
      const std::vector<NodeId>& terminal = job_.terminals[group];
      const auto access = [&](NodeId worker) { return prices_[network_.arcs(worker)[0].resource]; };
      double all_access = 0;
      for (const NodeId worker : terminal) all_access += access(worker);
      for (Site site = 0; site < cost.size(); ++site) {
        const double onward = alone_[group].cost(site) - access(terminal[0]);
        cost[site] = all_access + static_cast<double>(terminal.size()) * onward;
      }
    }
    for (const auto& [left, right] : groups_[group]) {
      const double* one = delivered_[left].data();
      const double* other = delivered_[right].data();
      for (Site site = 0; site < cost.size(); ++site) {
        cost[site] = std::min(cost[site], one[site] + other[site]);
      }
    }
    return cost;
  }

  void fill(uint32_t group) {
    std::vector<double> cost(network_.sites(), kInfinity);
    if (is_one_worker(group)) {
      summed_.push_back(alone_[group]);
    } else {
      cost = in_pieces(group);
      Paths& paths = summed_.emplace_back(network_, prices_);
      for (Site site = 0; site < cost.size(); ++site) {
        if (!roles_[site].merges) continue;
        const double total = cost[site] + prices_[network_.of_node(network_.node(site))];
        paths.put_at(site, total);
        if (!roles_[site].passes) paths.start_at(network_.node(site), total);
      }
      paths.finish(roles_);
    }
    for (Site site = 0; site < cost.size(); ++site) {
      cost[site] = std::min(cost[site], summed_[group].cost(site));
    }
    delivered_.push_back(std::move(cost));
  }

  void trace_sum(uint32_t group, Site site, TreeEditor& editor) const {
    const Flow flow = summed_[group].flow_to(site);
    editor.graft(flow);
    if (!is_one_worker(group)) trace_pieces(group, network_.site(flow.child()), editor);
  }

  void trace_pieces(uint32_t group, Site site, TreeEditor& editor) const {
    if (group < job_.terminals.size()) {
      Flow flow = alone_[group].flow_to(site);
      for (const NodeId worker : job_.terminals[group]) {
        flow.path[0] = worker;
        flow.links[0] = network_.ports(worker)[0].link;
        editor.graft(flow);
      }
      return;
    }
    const auto cost = [&](const auto& way) {
      return delivered_[way[0]][site] + delivered_[way[1]][site];
    };
    for (const uint32_t piece : *std::ranges::min_element(groups_[group], {}, cost)) {
      if (delivered_[piece][site] < summed_[piece].cost(site)) {
        trace_pieces(piece, site, editor);
      } else {
        trace_sum(piece, site, editor);
      }
    }
  }

  const Network& network_;
  const Job& job_;
  const Roles& roles_;
  const Prices& prices_;
  const Groups& groups_;
  std::vector<Paths> alone_;                    // From the first worker of each terminal.
  std::vector<Paths> summed_;                   // From each group's sum, as one input.
  std::vector<std::vector<double>> delivered_;  // Each group at each site, as any number of inputs.
};

// Pairs the groups up at random, until one is left.
uint32_t unite(std::vector<uint32_t> members, Groups& groups, Random& random) {
  while (members.size() > 1) {
    std::swap(members[random.below(members.size())], members.back());
    uint32_t& other = members[random.below(members.size() - 1)];
    groups.push_back({{other, members.back()}});
    other = groups.size() - 1;
    members.pop_back();
  }
  return members[0];
}

}  // namespace

Groups every_group(const Job& job) {
  Groups groups(job.terminals.size());
  std::vector<uint32_t> index(size_t{1} << job.terminals.size());
  for (uint32_t set = 1; set < index.size(); ++set) {
    if (std::has_single_bit(set)) {
      index[set] = std::countr_zero(set);
      continue;
    }
    index[set] = groups.size();
    auto& ways = groups.emplace_back();
    const uint32_t rest = set & (set - 1);  // The lowest terminal stays on one side.
    for (uint32_t side = rest; side != 0; side = (side - 1) & rest) {
      ways.push_back({index[side], index[set ^ side]});
    }
  }
  return groups;
}

Groups groups_of(const Job& job, const Tree& tree, Random& random) {
  std::map<NodeId, uint32_t> number;  // The root's comes after those of the flows' children.
  for (const Flow& flow : tree.flows) number.emplace(flow.child(), number.size());
  const auto number_of = [&](NodeId node) -> uint32_t {
    return number.contains(node) ? number.at(node) : number.size();
  };
  std::vector<uint32_t> parents;
  for (const Flow& flow : tree.flows) parents.push_back(number_of(flow.parent()));
  parents.push_back(kNone);
  std::vector<uint32_t> terminal_parents;
  for (const auto& terminal : job.terminals) terminal_parents.push_back(number_of(terminal[0]));
  return groups_of(job, terminal_parents, parents, random);
}

Groups groups_of(const Job& job, const std::vector<uint32_t>& terminal_parents,
                 const std::vector<uint32_t>& parents, Random& random) {
  Groups groups(job.terminals.size());
  std::vector<std::vector<uint32_t>> inputs(parents.size());
  std::multimap<size_t, uint32_t, std::greater<>> by_depth;
  for (uint32_t terminal = 0; terminal < terminal_parents.size(); ++terminal) {
    inputs[terminal_parents[terminal]].push_back(terminal);
  }
  for (uint32_t node = 0; node < parents.size(); ++node) {
    size_t depth = 0;  // Nodes that no terminal leads to may form a cycle.
    for (uint32_t above = node; above != kNone && depth <= parents.size(); above = parents[above]) {
      ++depth;
    }
    by_depth.emplace(depth, node);
  }
  for (const auto& [depth, node] : by_depth) {
    if (inputs[node].empty()) continue;
    const uint32_t sum = unite(inputs[node], groups, random);
    if (parents[node] != kNone) inputs[parents[node]].push_back(sum);
  }
  return groups;
}

double every_group_work(const Network& network, const Job& job) {
  const auto terminals = static_cast<double>(job.terminals.size());
  return std::pow(2, terminals) * network.search_work() +
         std::pow(3, terminals) * (static_cast<double>(network.sites()) / 4 + 4) +
         groups_of_work(network, job);
}

double groups_of_work(const Network& network, const Job& job) {
  return 2.0 * static_cast<double>(job.terminals.size()) * network.search_work() +
         1500.0 * static_cast<double>(job.workers.size());
}

Embedding embed(const Network& network, const Job& job, const Roles& roles, const Prices& prices,
                const Groups& groups) {
  return Table(network, job, roles, prices, groups).cheapest();
}

}  // namespace weir::plan
