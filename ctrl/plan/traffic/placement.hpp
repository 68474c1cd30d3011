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
struct Terrain {
  Terrain() = default;
  Terrain(const Problem& problem, const Job& job);

  uint32_t distance(size_t bunch, Site site) const { return hops[site * workers.size() + bunch]; }

  std::vector<uint32_t> workers;  // How many are in each bunch.
  std::vector<uint16_t> hops;
  std::vector<Site> candidates;            // Those that can aggregate.
  std::vector<Site> roots;                 // The nearest to all workers first.
  std::vector<std::vector<Site>> nearest;  // Some candidates for each bunch, the nearest first.
};

struct Model {
  uint32_t distance(Site from, Site to) const {
    return problem.hops.between(problem.network.node(from), problem.network.node(to));
  }
  const Terrain& terrain(size_t item) const { return terrains[items[item].job]; }
  uint64_t hops(size_t item, const Choice& choice) const;
  // Along the least crowded paths, to which it adds `share` in `used`.
  Tree tree(size_t item, const Choice& choice, double share, std::vector<double>& used) const;

  const Problem& problem;
  const std::vector<Terrain>& terrains;  // By job.
  std::vector<Item> items;
  bool chain;
};

class Placement {
 public:
  explicit Placement(const Model& model);

  // It may overfill memory. `choice.hops` must be the model's.
  void set(size_t item, Choice choice);
  void set_and_measure(size_t item, Choice choice);
  // Drops each helper that saves nothing.
  void drop_idle_helpers();

  const Choice& choice(size_t item) const { return choices_[item]; }
  int64_t room(Site site) const { return room_[site]; }
  const std::vector<uint32_t>& holders(Site site) const { return holders_[site]; }
  double traffic() const { return traffic_; }

 private:
  const Model* model_;
  std::vector<Choice> choices_;
  std::vector<int64_t> room_;
  std::vector<std::vector<uint32_t>> holders_;
  double traffic_ = 0;
};

}  // namespace weir::plan
