#include "ctrl/plan/rate/subgraph.hpp"

#include <map>
#include <set>
#include <span>

#include "ctrl/plan/model/tree_editor.hpp"
#include "ctrl/plan/solve/program.hpp"

namespace weir::plan {
namespace {

constexpr size_t kMostSpares = 8;

void add_switches_between(const Problem& problem, const std::vector<NodeId>& switches, NodeId from,
                          NodeId to, std::set<NodeId>& chosen) {
  const Hops& hops = problem.hops;
  const uint32_t shortest = hops.between(from, to);
  if (shortest >= Hops::kFar) return;
  for (const NodeId node : switches) {
    const uint32_t first = hops.between(from, node);
    if (first < shortest && first + hops.between(to, node) == shortest) chosen.insert(node);
  }
}

// In ascending order.
std::vector<NodeId> choose_nodes(const Problem& problem, const Job& job, const Roles& roles) {
  const Network& network = problem.network;
  std::vector<NodeId> switches;
  for (Site site = 0; site < roles.size(); ++site) {
    if (network.forwards(network.node(site))) switches.push_back(network.node(site));
  }
  std::set<NodeId> chosen(job.workers.begin(), job.workers.end());
  const auto add = [&](NodeId node, NodeId neighbour) {
    chosen.insert(node);
    add_switches_between(problem, switches, node, job.workers[0], chosen);
    add_switches_between(problem, switches, node, neighbour, chosen);
  };
  NodeId last = job.workers.back();
  for (const auto& terminal : job.terminals) add(terminal[0], std::exchange(last, terminal[0]));
  for (const NodeId root : job.roots) add(root, last);

  const bool has_root = std::ranges::any_of(chosen, [&](NodeId node) {
    return network.site(node) != kNone && roles[network.site(node)].is_root;
  });
  std::set<std::pair<uint32_t, NodeId>> spares;  // The nearest first.
  for (Site site = 0; site < roles.size(); ++site) {
    const NodeId node = network.node(site);
    if (!roles[site].merges || chosen.contains(node) || (has_root && network.forwards(node)))
      continue;
    spares.emplace(problem.hops.between(node, job.workers[0]), node);
    if (spares.size() > kMostSpares) spares.erase(std::prev(spares.end()));
  }
  for (const auto& [distance, node] : spares) add(node, last);
  return {chosen.begin(), chosen.end()};
}

}  // namespace

class Subgraph::Grower {
 public:
  Grower(const Subgraph& graph, Prices costs, const std::vector<double>& growth, uint32_t root)
      : graph_(graph), costs_(std::move(costs)), growth_(growth), labels_(graph.nodes_.size()) {
    add_vertex(root, kNone, kNone);
  }

  bool has(uint32_t node) const { return labels_[node].vertex != kNone; }
  // Joining the node no longer counts the cost of making it aggregate, which no single flow repays.
  void open(uint32_t node) {
    costs_[graph_.resource_of(node)] = 0;
    sketch_.vertices[labels_[node].vertex].ends_flows = true;
  }

  // The workers from the node up to the root.
  uint32_t levels(uint32_t node) const {
    return sketch_.vertices[labels_[node].vertex].rank_levels;
  }
  uint32_t last_parent() const { return end_; }

  // Adds a vertex of another tree, and returns its index here.
  uint32_t copy(const Sketch::Vertex& vertex, uint32_t parent) {
    const uint32_t index = add_vertex(vertex.node, parent, vertex.link);
    if (vertex.inputs == 1 && !vertex.ends_flows) return index;
    labels_[vertex.node].vertex = index;
    sketch_.vertices[index].ends_flows = true;
    return index;
  }

  bool attach(uint32_t start) {
    return attach(start, [](uint32_t /*parent*/) { return true; });
  }

  // Joins the node to the tree on the cheapest path to an allowed parent. False if there is none.
  template <typename IsAllowed>
  bool attach(uint32_t start, const IsAllowed& is_allowed) {
    ++search_;
    end_ = kNone;
    least_ = kInfinity;
    labels_[start].search = search_;
    labels_[start].cost = 0;
    for (queue_ = {{0, start}}; !queue_.empty() && queue_.front().first < least_;) {
      const auto [cost, node] = queue_.front();
      std::ranges::pop_heap(queue_, std::greater{});
      queue_.pop_back();
      if (cost == labels_[node].cost) leave(node, cost, is_allowed);
    }
    if (end_ == kNone) return false;
    uint32_t vertex = labels_[end_].vertex;
    for (uint32_t node = end_; node != start; node = labels_[node].from) {
      vertex = add_vertex(labels_[node].from, vertex, labels_[node].link);
    }
    return true;
  }

  Sketch finish() {
    Load uses;
    for (const Sketch::Vertex& vertex : sketch_.vertices) {
      if (vertex.link != kNone) uses.push_back({vertex.link, 1});
      if (vertex.inputs > 1) uses.push_back({graph_.resource_of(vertex.node), 1});
    }
    sketch_.load = combined(std::move(uses));
    return std::move(sketch_);
  }

 private:
  struct Label {
    uint32_t vertex = kNone;  // The one at which the node may aggregate.
    uint32_t search = 0;      // The rest is of that search.
    uint32_t from = kNone;
    uint32_t link = kNone;
    double cost = 0;
  };

  template <typename IsAllowed>
  void leave(uint32_t node, double so_far, const IsAllowed& is_allowed) {
    for (const auto [to, link] : graph_.nodes_[node].arcs) {
      const double cost = so_far + costs_[link] + kHopCost;
      Label& label = labels_[to];
      if (cost >= least_ || (label.search == search_ && cost >= label.cost)) continue;
      label = {label.vertex, search_, node, link, cost};
      if (label.vertex != kNone && is_allowed(to)) offer(to, cost);
      if (!graph_.nodes_[to].forwards) continue;
      queue_.emplace_back(cost, to);
      std::ranges::push_heap(queue_, std::greater{});
    }
  }

  void offer(uint32_t node, double cost) {
    const Sketch::Vertex& vertex = sketch_.vertices[labels_[node].vertex];
    if (!graph_.nodes_[node].merges || vertex.rank_levels > kMostRankLevels) return;
    if (vertex.inputs == 1) cost += costs_[graph_.resource_of(node)] + kHopCost / 2;
    if (cost >= least_) return;
    least_ = cost;
    end_ = node;
  }

  uint32_t add_vertex(uint32_t node, uint32_t parent, uint32_t link) {
    const uint32_t own = graph_.nodes_[node].is_worker ? 1 : 0;
    const uint32_t above = parent == kNone ? 0 : sketch_.vertices[parent].rank_levels;
    const auto index = static_cast<uint32_t>(sketch_.vertices.size());
    sketch_.vertices.push_back({node, parent, link, own, above + own});
    if (!has(node)) labels_[node].vertex = index;
    if (parent != kNone) {
      ++sketch_.vertices[parent].inputs;
      costs_[link] *= growth_[link];
    }
    return index;
  }

  const Subgraph& graph_;
  Prices costs_;
  const std::vector<double>& growth_;
  Sketch sketch_;
  std::vector<Label> labels_;  // By node.
  std::vector<std::pair<double, uint32_t>> queue_;
  uint32_t search_ = 0;
  uint32_t end_ = kNone;  // The best place to join that this search has found.
  double least_ = 0;
};

Subgraph::Subgraph(const Problem& problem, const Job& job) : problem_(problem), job_(job) {
  const Network& network = problem.network;
  const Roles roles = problem.roles(job);
  const std::vector<NodeId> ids = choose_nodes(problem, job, roles);
  for (const NodeId id : ids) {
    const Abilities can = network.site(id) == kNone ? Abilities{} : roles[network.site(id)];
    const bool is_worker = job.is_worker(id);
    if (is_worker) workers_.push_back(nodes_.size());
    if (can.is_root && !(is_worker && job.uses_ranks)) roots_.push_back(nodes_.size());
    if (can.merges && !is_worker) hubs_.push_back(nodes_.size());
    nodes_.push_back({id, network.forwards(id), can.merges, is_worker});
  }
  add_links(ids);
  for (const NodeId id : ids) resources_.push_back(network.of_node(id));
  find_hubs();
}

void Subgraph::add_links(const std::vector<NodeId>& ids) {
  for (uint32_t from = 0; from < ids.size(); ++from) {
    for (const auto [peer, link] : problem_.network.ports(ids[from])) {
      const auto to = static_cast<uint32_t>(std::ranges::lower_bound(ids, peer) - ids.begin());
      if (to <= from || to == ids.size() || ids[to] != peer) continue;
      for (const auto& [one, other] : {std::pair(from, to), std::pair(to, from)}) {
        if (!nodes_[other].forwards && !nodes_[other].merges) continue;
        nodes_[one].arcs.push_back({other, static_cast<uint32_t>(links_.size())});
        ++arcs_;
      }
      links_.push_back(link);
      resources_.push_back(problem_.network.of_link(link, peer));
    }
  }
}

// Half of all draws go to the nodes that are nearest to the workers.
void Subgraph::find_hubs() {
  for (std::vector<uint32_t>* choices : {&roots_, &hubs_}) {
    std::map<uint64_t, std::vector<uint32_t>> by_hops;
    for (const uint32_t node : *choices) {
      by_hops[problem_.star_hops(job_, nodes_[node].id)].push_back(node);
    }
    if (by_hops.size() < 2) continue;
    const std::vector<uint32_t>& central = by_hops.begin()->second;
    const size_t others = choices->size() - central.size();
    for (size_t count = central.size(); count < others; count += central.size()) {
      choices->insert(choices->end(), central.begin(), central.end());
    }
  }
}

double Subgraph::grow_work() const {
  const auto searches = static_cast<double>(job_.terminals.size());
  return searches * (4.0 * static_cast<double>(arcs_) + 20.0 * static_cast<double>(hubs_.size())) +
         200.0 * static_cast<double>(workers_.size()) +
         40.0 * static_cast<double>(resources_.size());
}

std::optional<Sketch> Subgraph::grow(Prices costs, const std::vector<double>& growth,
                                     Random& random) const {
  const bool is_in_rank = job_.uses_ranks && (roots_.empty() || random.chance(0.5));
  if (!is_in_rank && roots_.empty()) return std::nullopt;
  const uint32_t root = random.pick(is_in_rank ? workers_ : roots_);
  Grower grower(*this, std::move(costs), growth, root);
  if (job_.roots.empty()) grower.open(root);
  if (!hubs_.empty() && random.chance(job_.roots.empty() ? 0.25 : 0.5)) {
    const uint32_t hub = random.pick(hubs_);
    if (!grower.has(hub) && grower.attach(hub)) grower.open(hub);
  }
  return join_the_rest(grower, random);
}

std::optional<Sketch> Subgraph::grow(Prices costs, const std::vector<double>& growth,
                                     Random& random, const Sketch& old) const {
  const std::vector<Sketch::Vertex>& vertices = old.vertices;
  const double cut_chance = 1.5 / static_cast<double>(vertices.size());
  std::vector<bool> is_cut(vertices.size());
  is_cut[1 + random.below(vertices.size() - 1)] = true;
  for (size_t index = 1; index < vertices.size(); ++index) {
    if (is_cut[vertices[index].parent] || random.chance(cut_chance)) is_cut[index] = true;
  }
  // Only the paths from the workers that are left stay.
  std::vector<bool> stays(vertices.size());
  for (size_t index = vertices.size(); index-- > 1;) {
    if (nodes_[vertices[index].node].is_worker && !is_cut[index]) stays[index] = true;
    if (stays[index]) stays[vertices[index].parent] = true;
  }
  Grower grower(*this, std::move(costs), growth, vertices[0].node);
  std::vector<uint32_t> renumbered(vertices.size());
  for (size_t index = 1; index < vertices.size(); ++index) {
    const Sketch::Vertex& vertex = vertices[index];
    if (stays[index]) renumbered[index] = grower.copy(vertex, renumbered[vertex.parent]);
  }
  return join_the_rest(grower, random);
}

std::optional<Sketch> Subgraph::join_the_rest(Grower& grower, Random& random) const {
  std::vector<uint32_t> order = workers_;
  random.shuffle(order);
  for (const uint32_t worker : order) {
    if (!grower.has(worker) && !grower.attach(worker)) return std::nullopt;
  }
  return grower.finish();
}

std::optional<Sketch> Subgraph::grow(Prices costs, const std::vector<double>& growth,
                                     Random& random, Quotas quotas) const {
  std::vector<uint32_t> group_of(nodes_.size(), kNone);
  for (size_t index = 0; index < workers_.size(); ++index) {
    group_of[workers_[index]] = quotas.group_of[index];
    // The quotas settle the load of a lone worker's only link, so only the way there matters.
    const std::vector<Arc>& arcs = nodes_[workers_[index]].arcs;
    if (quotas.children.size() == workers_.size() && arcs.size() == 1) costs[arcs[0].link] = 0;
  }
  std::vector<uint32_t>& left = quotas.children;
  std::vector<uint32_t> order = workers_;
  random.shuffle(order);
  std::ranges::stable_partition(order, [&](uint32_t node) { return left[group_of[node]] != 0; });

  Grower grower(*this, std::move(costs), growth, order[0]);
  std::vector<bool> has_joined(left.size());
  has_joined[group_of[order[0]]] = true;
  ++left[group_of[order[0]]];
  for (const uint32_t worker : std::span(order).subspan(1)) {
    const uint32_t own = group_of[worker];
    const auto is_allowed = [&](uint32_t parent) {
      const uint32_t group = group_of[parent];
      if (has_joined[own] || group == kNone) return group == own;
      return left[group] != 0 && (left[own] == 0 || grower.levels(parent) < kMostRankLevels / 2);
    };
    if (!grower.attach(worker, is_allowed)) return std::nullopt;
    if (!has_joined[own]) --left[group_of[grower.last_parent()]];
    has_joined[own] = true;
  }
  return grower.finish();
}

Tree Subgraph::to_tree(const Sketch& sketch) const {
  const std::vector<Sketch::Vertex>& vertices = sketch.vertices;
  const auto ends_flows = [&](uint32_t index) {
    const Sketch::Vertex& vertex = vertices[index];
    return index == 0 || vertex.inputs != 1 || vertex.ends_flows || !nodes_[vertex.node].forwards;
  };
  Tree tree{.root = nodes_[vertices[0].node].id};
  for (uint32_t start = 1; start < vertices.size(); ++start) {
    if (!ends_flows(start)) continue;
    Flow& flow = tree.flows.emplace_back(Flow{.path = {nodes_[vertices[start].node].id}});
    uint32_t at = start;
    do {
      flow.links.push_back(links_[vertices[at].link]);
      at = vertices[at].parent;
      flow.path.push_back(nodes_[vertices[at].node].id);
    } while (!ends_flows(at));
  }
  TreeEditor editor(problem_.network, job_, tree);
  editor.simplify();
  return editor.tree();
}

}  // namespace weir::plan
