#include "ctrl/plan/traffic/placement.hpp"

#include "ctrl/plan/model/sketch.hpp"
#include "dataplane/base/random.hpp"

namespace weir::plan {
namespace {

constexpr size_t kMostNearest = 256;

// Prim's algorithm. Calls join(helper, parent, hops) from the root outwards.
template <typename Join>
void span(const Model& model, const Choice& choice, const Join& join) {
  struct Waiting {
    Site site, parent;
    uint32_t hops;
  };
  thread_local std::vector<Waiting> left;  // The annealer comes here millions of times.
  for (const Site site : choice.helpers) {
    left.push_back({site, choice.root, model.distance(site, choice.root)});
  }
  while (!left.empty()) {
    if (model.chain) std::swap(*std::ranges::min_element(left, {}, &Waiting::hops), left.back());
    const Waiting next = left.back();
    left.pop_back();
    join(next.site, next.parent, next.hops);
    if (!model.chain) continue;
    for (Waiting& other : left) {
      const uint32_t hops = model.distance(other.site, next.site);
      if (hops < other.hops) other = {other.site, next.site, hops};
    }
  }
}

}  // namespace

Terrain::Terrain(const Problem& problem, const Job& job) {
  const Roles roles = problem.roles(job);
  for (const auto& bunch : job.bunches) workers.push_back(bunch.size());
  hops.resize(roles.size() * workers.size());
  std::vector<uint64_t> star(roles.size());
  for (Site site = 0; site < roles.size(); ++site) {
    if (!roles[site].merges) continue;
    candidates.push_back(site);
    const NodeId node = problem.network.node(site);
    for (size_t bunch = 0; bunch < workers.size(); ++bunch) {
      hops[site * workers.size() + bunch] = problem.hops.between(job.bunches[bunch][0], node);
    }
    star[site] = roles[site].is_root ? problem.star_hops(job, node) : UINT64_MAX;
    if (star[site] != UINT64_MAX) roots.push_back(site);
  }
  // Ties fall differently for each job, so that they do not all want the same switch.
  Random random{problem.options.seed, job.index};
  random.shuffle(roots);
  std::ranges::stable_sort(roots, {}, [&](Site site) { return star[site]; });
  std::vector<Site> shuffled = candidates;
  random.shuffle(shuffled);
  for (size_t bunch = 0; bunch < workers.size(); ++bunch) {
    std::vector<Site> sorted = shuffled;
    std::ranges::stable_sort(sorted, {}, [&](Site site) { return distance(bunch, site); });
    nearest.emplace_back(sorted.begin(), sorted.begin() + std::min(sorted.size(), kMostNearest));
  }
}

uint64_t Model::hops(size_t item, const Choice& choice) const {
  const Terrain& ground = terrain(item);
  uint64_t sum = 0;
  for (size_t bunch = 0; bunch < ground.workers.size(); ++bunch) {
    uint32_t least = ground.distance(bunch, choice.root);
    for (const Site site : choice.helpers) least = std::min(least, ground.distance(bunch, site));
    sum += uint64_t{least} * ground.workers[bunch];
  }
  span(*this, choice, [&](Site, Site, uint32_t count) { sum += count; });
  return sum;
}

Tree Model::tree(size_t item, const Choice& choice, double share, std::vector<double>& used) const {
  const Network& network = problem.network;
  const Job& job = problem.jobs[items[item].job];
  Sketch sketch(network, job, Tree{.root = network.node(choice.root)});
  std::vector<std::pair<NodeId, NodeId>> edges;
  span(*this, choice, [&](Site site, Site parent, uint32_t) {
    edges.emplace_back(network.node(site), network.node(parent));
  });
  for (size_t bunch = 0; bunch < job.bunches.size(); ++bunch) {
    const auto distance_to = [&](Site site) { return terrain(item).distance(bunch, site); };
    Site parent = choice.root;
    for (const Site site : choice.helpers) parent = std::ranges::min(parent, site, {}, distance_to);
    for (const NodeId worker : job.bunches[bunch]) edges.emplace_back(worker, network.node(parent));
  }
  for (const auto& [child, parent] : edges)
    sketch.graft(problem.hops.route(child, parent, share, used));
  return sketch.tree();
}

Placement::Placement(const Model& model)
    : model_(&model),
      choices_(model.items.size()),
      room_(model.problem.room),
      holders_(room_.size()) {}

void Placement::set(size_t item, Choice choice) {
  const Item& spec = model_->items[item];
  Choice& old = choices_[item];
  const auto each_only_in = [](const Choice& one, const Choice& other, const auto& act) {
    if (one.root != kNone && !other.uses(one.root)) act(one.root);
    for (const Site site : one.helpers) {
      if (!other.uses(site)) act(site);
    }
  };
  each_only_in(old, choice, [&](Site site) {
    room_[site] += spec.memory;
    std::erase(holders_[site], item);
  });
  each_only_in(choice, old, [&](Site site) {
    room_[site] -= spec.memory;
    holders_[site].push_back(item);
  });
  traffic_ += spec.bytes * (static_cast<double>(choice.hops) - static_cast<double>(old.hops));
  old = std::move(choice);
}

void Placement::set_and_measure(size_t item, Choice choice) {
  choice.hops = model_->hops(item, choice);
  set(item, std::move(choice));
}

void Placement::drop_idle_helpers() {
  for (size_t item = 0; item < choices_.size(); ++item) {
    for (size_t place = 0; place < choices_[item].helpers.size();) {
      Choice fewer = choices_[item];
      fewer.drop(fewer.helpers[place]);
      fewer.hops = model_->hops(item, fewer);
      if (fewer.hops > choices_[item].hops) {
        ++place;
      } else {
        set(item, std::move(fewer));
        place = 0;
      }
    }
  }
}

}  // namespace weir::plan
