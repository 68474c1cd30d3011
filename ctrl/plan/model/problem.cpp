#include "ctrl/plan/model/problem.hpp"

#include <cmath>
#include <map>

#include "ctrl/plan/validate.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/rank_aggregator.hpp"

namespace weir::plan {
namespace {

constexpr int64_t kUnlimitedRoom = int64_t{1} << 62;

std::vector<NodeId> each_once(std::vector<NodeId> nodes) {
  std::ranges::sort(nodes);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  return nodes;
}

// The sites that the worker's data can get to.
std::vector<bool> reach(const Network& network, const Roles& roles, NodeId worker) {
  std::vector<bool> seen(network.sites());
  if (network.site(worker) != kNone) seen[network.site(worker)] = true;
  for (std::vector<NodeId> stack{worker}; !stack.empty();) {
    const NodeId node = stack.back();
    stack.pop_back();
    for (const Network::Arc& arc : network.arcs(node)) {
      if (seen[arc.to]) continue;
      seen[arc.to] = true;
      if (roles[arc.to].passes || roles[arc.to].merges) stack.push_back(network.node(arc.to));
    }
  }
  return seen;
}

std::string scaled(double value, const char* unit) {
  const char* prefix = "";
  for (const char* larger : {"K", "M", "G"}) {
    if (value < 1000 || (*unit == 'B' && *larger == 'G' && value < 1e6)) break;
    value /= 1000;
    prefix = larger;
  }
  return fmt::format("{:g} {}{}", std::round(value * 100) / 100, prefix, unit);
}

}  // namespace

// One-way plans reproduce published figures, whose model has no such aggregators.
bool may_use_ranks(const Fabric& fabric, const Options& options, size_t index) {
  const Fabric::Job& job = fabric.jobs[index];
  const bool is_barred = index < options.jobs.size() &&
                         (!options.jobs[index].uses_ranks || !options.jobs[index].kept.empty());
  return options.uses_ranks && !is_barred && options.objective == Objective::kRate &&
         options.method != Method::kEcmp && !options.one_way && job.part_bytes.empty() &&
         !job.shares_memory && job.workers.size() <= wire::kMaxRanksWithRankTrees &&
         std::ranges::adjacent_find(job.workers, std::not_equal_to{}) != job.workers.end();
}

Job::Job(const Network& network, const Options& all, size_t fabric_index)
    : index(fabric_index),
      spec(&network.fabric().jobs[fabric_index]),
      workers(each_once(spec->workers)),
      roots(each_once(spec->roots)),
      options(fabric_index < all.jobs.size() ? all.jobs[fabric_index] : JobOptions{}),
      uses_ranks(may_use_ranks(network.fabric(), all, fabric_index)) {
  if (options.max_trees == 0) options.max_trees = all.max_trees;
  if (options.max_trees == 0 || options.max_trees > kMaxTrees) {
    throw Error(fmt::format("{}the limit on its trees must be 1 to {}", about(*this), kMaxTrees));
  }
  if (!(options.memory_factor > 0)) throw Error(about(*this) + "its memory factor is not positive");
  if (workers.empty()) throw Error(about(*this) + "it has no workers");
  const bool has_memory = network.fabric().nodes[workers[0]].memory_bytes != 0;
  if (workers.size() == 1 && !has_parts() && options.kept.empty() &&
      (roots.empty() ? has_memory : is_named(workers[0]))) {
    roots = workers;  // Nothing need leave the host.
    options.max_trees = 1;
  }
  std::map<NodeId, std::vector<NodeId>> by_switch;
  for (const NodeId worker : workers) {
    const auto& ports = network.ports(worker);
    const bool is_plain = network.site(worker) == kNone && ports.size() == 1;
    by_switch[is_plain && network.forwards(ports[0].peer) ? ports[0].peer : worker].push_back(
        worker);
  }
  for (auto& [node, terminal] : by_switch) terminals.push_back(std::move(terminal));
}

uint64_t Job::memory_for(const std::vector<uint32_t>& parts) const {
  double sum = 0;  // Each part is rounded up alone, so that grouping them changes nothing.
  for (const uint32_t part : parts) {
    sum += std::ceil(static_cast<double>(spec->part_bytes[part]) * options.memory_factor);
  }
  if (sum > 0x1p50) throw Error(about(*this) + "its parts take more than 1 PiB");
  return static_cast<uint64_t>(sum);
}

Problem::Problem(const Fabric& fabric, const Options& given)
    : options(given),
      network(fabric, given.one_way, given.failed_links, given.uses_ranks),
      hops(network) {
  for (Site site = 0; site < network.sites(); ++site) {
    const uint64_t memory = fabric.nodes[network.node(site)].memory_bytes;
    room.push_back(memory == 0 ? kUnlimitedRoom : std::min<uint64_t>(memory, kUnlimitedRoom));
  }
  for (size_t index = 0; index < fabric.jobs.size(); ++index) {
    Job job(network, options, index);
    if (job.options.kept.empty()) {
      check_reach(job);
    } else {
      keep(job);
      if (job.options.keep_rates) continue;
    }
    jobs.push_back(std::move(job));
  }
}

std::pair<Site, size_t> Problem::best_root(const Job& job, const Roles& abilities) const {
  std::vector<size_t> reached(network.sites());
  for (const auto& terminal : job.terminals) {
    const std::vector<bool> seen = reach(network, abilities, terminal[0]);
    for (Site site = 0; site < seen.size(); ++site)
      reached[site] += seen[site] ? terminal.size() : 0;
  }
  Site best = kNone;
  for (Site site = 0; site < reached.size(); ++site) {
    if (abilities[site].is_root && (best == kNone || reached[site] > reached[best])) best = site;
  }
  return {best, best == kNone ? 0 : reached[best]};
}

bool Problem::can_join(const Job& job, const Roles& abilities) const {
  return best_root(job, abilities).second == job.workers.size();
}

void Problem::check_reach(const Job& job) const {
  const auto is_near = [&](NodeId worker) {
    return hops.between(worker, job.workers[0]) < Hops::kFar;
  };
  if (job.uses_ranks && std::ranges::all_of(job.workers, is_near)) return;
  const Roles abilities = roles(job);
  const auto [best, reached] = best_root(job, abilities);
  if (best == kNone) {
    throw Error(about(job) + "nothing can aggregate for it; give a node 'memory' or name a 'root'");
  }
  if (reached == job.workers.size()) return;
  for (const NodeId worker : job.workers) {
    if (reach(network, abilities, worker)[best]) continue;
    throw Error(
        fmt::format("{}the fabric is disconnected: worker '{}' has no path to '{}'{}", about(job),
                    network.name(worker), network.name(network.node(best)),
                    job.roots.size() == 1 ? ", its root" : ", and no other root has all workers"));
  }
}

void Problem::keep(const Job& job) {
  check_trees(network, job, job.options.kept);
  for (const Tree& tree : job.options.kept) {
    for (const NodeId node : tree.switch_aggregators()) {
      int64_t& left = room[network.site(node)];
      left -= static_cast<int64_t>(job.memory_for(tree.parts));
      if (left >= 0) continue;
      throw Error(fmt::format("{}its kept parts overfill '{}'", about(job), network.name(node)));
    }
    if (job.options.keep_rates) {
      network.reserve(load_of(job, tree), tree.rate_bps / network.unit_bps());
    }
  }
}

Roles Problem::roles(const Job& job, const std::vector<int64_t>& room_left, int64_t bytes) const {
  Roles all(network.sites());
  for (Site site = 0; site < all.size(); ++site) {
    const NodeId node = network.node(site);
    const bool is_named = job.is_named(node);
    const bool merges =
        (is_named || network.fabric().nodes[node].memory_bytes != 0) && room_left[site] >= bytes;
    all[site] = {.passes = network.forwards(node) || (merges && !job.is_worker(node)),
                 .merges = merges,
                 .is_root = merges && (is_named || job.roots.empty())};
  }
  if (!job.uses_ranks) return all;
  for (const NodeId worker : job.workers) {
    all[network.site(worker)] = {.merges = true, .is_root = true};
  }
  return all;
}

Load Problem::load_of(const Job& job, const Tree& tree) const {
  if (tree.flows.empty()) return {{network.inside(tree.root), 1}};
  Load uses;
  for (const Flow& flow : tree.flows) {
    for (size_t hop = 0; hop < flow.links.size(); ++hop) {
      uses.push_back({network.of_link(flow.links[hop], flow.path[hop]), 1});
    }
    uses.push_back({network.of_node(flow.parent()), 1});
  }
  Load load = combined(std::move(uses));
  // A node's entry now counts its children. Charge it the tree's rate once if it has two inputs.
  for (Use& use : load) {
    if (network.is_link(use.resource)) continue;
    use.times = use.times > 1 || job.is_worker(use.resource - network.of_node(0)) ? 1 : 0;
  }
  std::erase_if(load, [](const Use& use) { return use.times == 0; });
  return load;
}

Load Problem::load_of(const Job& job, const TreeMix& mix) const {
  Load uses;
  for (const WeightedTree& weighted : mix) {
    if (weighted.share == 0) continue;
    for (const Use& use : load_of(job, weighted.tree)) {
      uses.push_back({use.resource, use.times * weighted.share});
    }
  }
  return combined(std::move(uses));
}

TreeMix mix_of(const Job& job, const std::vector<Tree>& trees) {
  const bool has_rates = JobPlan{trees}.rate_bps() > 0;
  TreeMix mix;
  double sum = 0;
  for (const Tree& tree : trees) {
    const double by_rate = has_rates ? tree.rate_bps : 1;
    mix.push_back({tree, job.has_parts() ? part_bytes(*job.spec, tree.parts) : by_rate});
    sum += mix.back().share;
  }
  for (WeightedTree& weighted : mix) weighted.share /= sum;
  return mix;
}

uint64_t Problem::star_hops(const Job& job, NodeId root) const {
  uint64_t sum = 0;
  for (const auto& terminal : job.terminals) {
    const uint32_t count = hops.between(terminal[0], root);
    if (count >= Hops::kFar) return UINT64_MAX;
    sum += count * terminal.size();
  }
  return sum;
}

void Problem::say(const std::string& line) const {
  if (options.progress) options.progress(line);
}

double Problem::seconds_left() const {
  constexpr double kMostSeconds = 1e8;  // A deadline must fit in the clock's nanoseconds.
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start_;
  return std::min(options.time_limit.count(), kMostSeconds) - spent.count();
}

std::string about(const Job& job) { return fmt::format("job '{}': ", job.spec->name); }
std::string rate_text(double bps) { return scaled(bps, "bit/s"); }
std::string bytes_text(double bytes) { return scaled(bytes, "B"); }

}  // namespace weir::plan
