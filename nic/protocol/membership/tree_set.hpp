// The trees that a rank has: one for each switch that it was given, or those of a controller's
// plans; and those that are rooted in ranks, which outlast all plans.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "dataplane/wire/weir/plan.hpp"
#include "nic/protocol/membership/tree.hpp"

namespace weir::host {

struct Plan {
  // Parts have their trees. Trees in ranks share the hosts' links, and so finish together whatever
  // their shares: only the planner knows the best ones.
  bool has_fixed_shares() const { return !parts.empty() || needs_ranks; }

  std::vector<Tree> trees;
  std::vector<wire::RankPlan::Part> parts;
  Time known_since;
  bool needs_ranks = false;  // The controller has given the ranks' aggregators their work.
};

// A tree's label has its index in its plan, and two bits of the plan's version. Two bits suffice,
// since a rank never keeps plans that are four versions apart for long.
constexpr uint8_t label_of(uint32_t version, size_t index) {
  return static_cast<uint8_t>(version % 4 * 64 + index);
}
constexpr size_t index_in_plan(uint8_t label) { return label % 64; }

// Ranks' trees take the eight indices that each version leaves over.
constexpr uint8_t rank_label(size_t index) {
  return label_of(index / 8, wire::kMaxTrees + index % 8);
}
constexpr bool is_rank_label(uint8_t label) { return index_in_plan(label) >= wire::kMaxTrees; }
constexpr uint8_t index_of_rank_label(uint8_t label) { return label / 64 * 8 + label % 8; }
static_assert(index_of_rank_label(rank_label(kMaxRankTrees - 1)) == kMaxRankTrees - 1);

class TreeSet {
 public:
  // Starts with one plan, which has a tree for each switch. The settings must outlive it.
  TreeSet(const Settings& settings, Time now);

  // Null from clear() until the first adopt().
  Plan* current() { return const_cast<Plan*>(std::as_const(*this).current()); }
  const Plan* current() const;
  uint32_t version() const { return version_; }

  // For a job whose plans come from a controller.
  void clear();
  void add(uint32_t version, const wire::RankPlan& plan, bool probes_paths, Time now);
  // The newest plan that is ready to take over, or 0.
  uint32_t offer(Time now, bool is_failing_over = false) const;
  // Leaves the trees of all earlier plans. False if this rank lacks that one.
  bool adopt(uint32_t version, Time now);

  // Leaves the plan's trees for good, and keeps it empty.
  void empty_plan(Time now);

  // These find only trees of which the rank is a member.
  Tree* with_key(uint64_t key);
  Tree* with_label(uint8_t label);
  // The next tree after that label, in a circle. Usable trees come first.
  Tree* next_recovery_tree(uint8_t label, Time now);

  // The tree that an item of a report is about.
  Tree& with_channels(SetId set);
  // Whether any channel has chunks to send or in flight.
  bool is_busy() const;
  void close_channels();
  // Whether there are plans, every tree of every plan is lost, and no rank's tree has formed.
  bool are_all_lost() const;
  bool are_all_closed() const;
  // A failure, if every tree of the current plan, or else the first, is lost, silent or cut off,
  // and so is every rank's.
  std::optional<wire::Failure> silence(Time now) const;

  template <typename Visit>
  void for_each(Visit visit) {
    for (auto& [version, plan] : plans_) {
      for (Tree& tree : plan.trees) visit(tree);
    }
    for (Tree& tree : rank_trees) visit(tree);
  }
  // The trees of the current plan, and then the ranks'.
  template <typename Visit>
  void for_each_current(Visit visit) const {
    for (const Tree& tree : current()->trees) visit(tree);
    for (const Tree& tree : rank_trees) visit(tree);
  }

  std::vector<Tree> rank_trees;
  bool may_split = false;  // Whether they may carry data beside the plan's.

  // The memberships of dropped plans, until their parents have confirmed that the rank has left.
  std::vector<Membership> leaving;
  Groups groups;

 private:
  void install(const wire::RankPlan& plan, std::vector<Tree>& trees, Time now) const;
  void leave(Plan& plan, Time now);
  void drop(std::map<uint32_t, Plan>::iterator plan, Time now);

  const Settings& settings_;
  std::map<uint32_t, Plan> plans_;  // By version.
  uint32_t version_ = 1;
};

}  // namespace weir::host
