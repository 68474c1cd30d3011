// What every planner starts from: the jobs, checked, and what kept trees leave of the fabric.
#pragma once

#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

#include "ctrl/plan/model/hops.hpp"
#include "ctrl/plan/model/network.hpp"
#include "ctrl/plan/planner.hpp"
#include "dataplane/base/text.hpp"

namespace weir::plan {

// Each level of ranks adds a trip through a kernel to a tree's round trip.
inline constexpr uint32_t kMostRankLevels = 16;

// Whether the options let the ranks of the fabric's job with this index aggregate in new trees.
bool may_use_ranks(const Fabric& fabric, const Options& options, size_t index);

struct Job {
  Job(const Network& network, const Options& all, size_t fabric_index);

  bool is_worker(NodeId node) const { return std::ranges::binary_search(workers, node); }
  bool is_named(NodeId node) const {
    return options.uses_roots && std::ranges::binary_search(roots, node);
  }
  bool has_parts() const { return !spec->part_bytes.empty(); }
  // Trees in ranks usually need a standby tree beside them.
  uint32_t most_working_trees() const {
    return options.max_trees - (uses_ranks && options.max_trees > 2 ? 1 : 0);
  }
  uint64_t memory_for(const std::vector<uint32_t>& parts) const;

  size_t index;  // In the fabric.
  const Fabric::Job* spec;
  std::vector<NodeId> workers, roots;  // Each once, ascending.
  // The terminals of the job's Steiner tree. Workers whose only link leads to the same node form
  // one terminal, since a search by price or distance cannot tell them apart.
  std::vector<std::vector<NodeId>> terminals;
  JobOptions options;  // With `max_trees` filled in.
  bool uses_ranks;     // Any worker can aggregate, and root a tree.
};

// A tree that carries a fixed share of its job's data.
struct WeightedTree {
  Tree tree;
  double share = 1;
  bool operator==(const WeightedTree&) const = default;
};
using TreeMix = std::vector<WeightedTree>;  // The shares add up to 1.

// The trees, with shares by their parts or else by their rates.
TreeMix mix_of(const Job& job, const std::vector<Tree>& trees);

// What a site can do for one tree.
struct Abilities {
  bool passes = false;  // As a switch does, or a spare host that aggregates one input.
  bool merges = false;
  bool is_root = false;
};
using Roles = std::vector<Abilities>;  // By site.

class Problem {
 public:
  // Throws Error for a job that can have no tree.
  Problem(const Fabric& fabric, const Options& given);
  Problem(const Problem&) = delete;

  // `room_left` is by site, in bytes; the tree takes `bytes` at each aggregator.
  Roles roles(const Job& job, const std::vector<int64_t>& room_left, int64_t bytes) const;
  Roles roles(const Job& job) const { return roles(job, room, 0); }
  Load load_of(const Job& job, const Tree& tree) const;
  Load load_of(const Job& job, const TreeMix& mix) const;
  // Whether some root can get the data of all the job's workers.
  bool can_join(const Job& job, const Roles& abilities) const;
  // The sum of the workers' hops to `root`, or UINT64_MAX if one has no path there.
  uint64_t star_hops(const Job& job, NodeId root) const;

  void say(const std::string& line) const;
  double seconds_left() const;  // Until the exact method's time limit.

  const Options& options;
  Network network;
  Hops hops;
  std::vector<Job> jobs;      // Without those that keep their rates.
  std::vector<int64_t> room;  // The memory of each site that kept trees leave.

 private:
  // The root that the most workers reach, or kNone, and how many do.
  std::pair<Site, size_t> best_root(const Job& job, const Roles& abilities) const;
  void check_reach(const Job& job) const;
  void keep(const Job& job);

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// "job 'NAME': ", to start a message.
std::string about(const Job& job);
std::string rate_text(double bps);
std::string bytes_text(double bytes);

// As in "a, b, c and 4 more".
template <typename Thing, typename Name>
std::string listed(const std::vector<Thing>& things, size_t most, const Name& name) {
  std::string text;
  for (size_t place = 0; place < std::min(things.size(), most); ++place) {
    text += fmt::format("{}{}", place == 0 ? "" : ", ", name(things[place]));
  }
  return things.size() > most ? fmt::format("{} and {} more", text, things.size() - most) : text;
}

}  // namespace weir::plan
