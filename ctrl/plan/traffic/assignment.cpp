#include "ctrl/plan/traffic/assignment.hpp"

#include "ctrl/plan/model/tree_editor.hpp"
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
  thread_local std::vector<Waiting> left;  // Reused over millions of annealing moves.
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

JobView::JobView(const Problem& problem, const Job& job) {
  const Roles roles = problem.roles(job);
  for (const auto& terminal : job.terminals) workers.push_back(terminal.size());
  hops.resize(roles.size() * workers.size());
  std::vector<uint64_t> star(roles.size());
  for (Site site = 0; site < roles.size(); ++site) {
    if (!roles[site].merges) continue;
    candidates.push_back(site);
    const NodeId node = problem.network.node(site);
    for (size_t terminal = 0; terminal < workers.size(); ++terminal) {
      hops[site * workers.size() + terminal] =
          problem.hops.between(job.terminals[terminal][0], node);
    }
    star[site] = roles[site].is_root ? problem.star_hops(job, node) : UINT64_MAX;
    if (star[site] != UINT64_MAX) roots.push_back(site);
  }
  // Break ties differently for each job, so that the jobs do not all pick the same switch.
  Random random{problem.options.seed, job.index};
  random.shuffle(roots);
  std::ranges::stable_sort(roots, {}, [&](Site site) { return star[site]; });
  std::vector<Site> shuffled = candidates;
  random.shuffle(shuffled);
  for (size_t terminal = 0; terminal < workers.size(); ++terminal) {
    std::vector<Site> sorted = shuffled;
    std::ranges::stable_sort(sorted, {}, [&](Site site) { return distance(terminal, site); });
    nearest.emplace_back(sorted.begin(), sorted.begin() + std::min(sorted.size(), kMostNearest));
  }
}

uint64_t Model::hops(size_t item, const Choice& choice) const {
  const JobView& ground = view(item);
  uint64_t sum = 0;
  for (size_t terminal = 0; terminal < ground.workers.size(); ++terminal) {
    uint32_t least = ground.distance(terminal, choice.root);
    for (const Site site : choice.helpers) least = std::min(least, ground.distance(terminal, site));
    sum += uint64_t{least} * ground.workers[terminal];
  }
  span(*this, choice, [&](Site, Site, uint32_t count) { sum += count; });
  return sum;
}

Tree Model::tree(size_t item, const Choice& choice, double share, std::vector<double>& used) const {
  const Network& network = problem.network;
  const Job& job = problem.jobs[items[item].job];
  TreeEditor editor(network, job, Tree{.root = network.node(choice.root)});
  std::vector<std::pair<NodeId, NodeId>> edges;
  span(*this, choice, [&](Site site, Site parent, uint32_t) {
    edges.emplace_back(network.node(site), network.node(parent));
  });
  for (size_t terminal = 0; terminal < job.terminals.size(); ++terminal) {
    const auto distance_to = [&](Site site) { return view(item).distance(terminal, site); };
    Site parent = choice.root;
    for (const Site site : choice.helpers) parent = std::ranges::min(parent, site, {}, distance_to);
    for (const NodeId worker : job.terminals[terminal])
      edges.emplace_back(worker, network.node(parent));
  }
  for (const auto& [child, parent] : edges)
    editor.graft(problem.hops.route(child, parent, share, used));
  return editor.tree();
}

Assignment::Assignment(const Model& model)
    : model_(&model),
      choices_(model.items.size()),
      room_(model.problem.room),
      items_at_(room_.size()) {}

void Assignment::set(size_t item, Choice choice) {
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
    std::erase(items_at_[site], item);
  });
  each_only_in(choice, old, [&](Site site) {
    room_[site] -= spec.memory;
    items_at_[site].push_back(item);
  });
  traffic_ += spec.bytes * (static_cast<double>(choice.hops) - static_cast<double>(old.hops));
  old = std::move(choice);
}

void Assignment::set_and_measure(size_t item, Choice choice) {
  choice.hops = model_->hops(item, choice);
  set(item, std::move(choice));
}

void Assignment::drop_idle_helpers() {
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
