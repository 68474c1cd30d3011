// The choice of each part's aggregators. Given those, its cheapest tree follows: each worker sends
// to the nearest, and they send to the root, or along their minimum spanning tree if they may
// chain.
#pragma once

#include <vector>

#include "ctrl/plan/model/problem.hpp"

namespace weir::plan {

// Parts of one job that share a tree. A job without parts is one item, of one byte and no memory.
struct Item {
  uint32_t job;
  std::vector<uint32_t> parts;
  double bytes;
  int64_t memory;
};

struct Choice {
  Site root = kNone;
  std::vector<Site> helpers;  // The other aggregators, ascending.
  uint64_t hops = 0;

  bool uses(Site site) const { return site == root || std::ranges::binary_search(helpers, site); }
  void add(Site site) { helpers.insert(std::ranges::lower_bound(helpers, site), site); }
  void drop(Site site) { std::erase(helpers, site); }
  auto operator<=>(const Choice&) const = default;
};

// The fabric as one job sees it.
struct JobView {
  JobView() = default;
  JobView(const Problem& problem, const Job& job);

  uint32_t distance(size_t terminal, Site site) const {
    return hops[site * workers.size() + terminal];
  }

  std::vector<uint32_t> workers;  // How many are in each terminal.
  std::vector<uint16_t> hops;
  std::vector<Site> candidates;            // The sites that can aggregate.
  std::vector<Site> roots;                 // The nearest to all workers first.
  std::vector<std::vector<Site>> nearest;  // Some candidates for each terminal, the nearest first.
};

struct Model {
  uint32_t distance(Site from, Site to) const {
    return problem.hops.between(problem.network.node(from), problem.network.node(to));
  }
  const JobView& view(size_t item) const { return views[items[item].job]; }
  uint64_t hops(size_t item, const Choice& choice) const;
  // Routes the tree along the least crowded paths, and adds `share` to their entries in `used`.
  Tree tree(size_t item, const Choice& choice, double share, std::vector<double>& used) const;

  const Problem& problem;
  const std::vector<JobView>& views;  // By job.
  std::vector<Item> items;
  bool chain;
};

class Assignment {
 public:
  explicit Assignment(const Model& model);

  // May overfill memory. `choice.hops` must equal what Model::hops() returns.
  void set(size_t item, Choice choice);
  void set_and_measure(size_t item, Choice choice);
  // Drops each helper that saves nothing.
  void drop_idle_helpers();

  const Choice& choice(size_t item) const { return choices_[item]; }
  int64_t room(Site site) const { return room_[site]; }
  const std::vector<uint32_t>& items_at(Site site) const { return items_at_[site]; }
  double traffic() const { return traffic_; }

 private:
  const Model* model_;
  std::vector<Choice> choices_;
  std::vector<int64_t> room_;
  std::vector<std::vector<uint32_t>> items_at_;
  double traffic_ = 0;
};

}  // namespace weir::plan
