#include "nic/protocol/membership/tree_set.hpp"

#include <algorithm>

#include "dataplane/base/text.hpp"
#include "nic/protocol/membership/own_aggregator.hpp"

namespace weir::host {
namespace {

// How long all of a plan's trees have to become ready. After that, those that are ready will do.
constexpr Duration kAttachTimeout = std::chrono::seconds(2);
// During a failover there may be no other tree, and ranks that have finished soon leave.
constexpr Duration kUrgentAttachTimeout = std::chrono::milliseconds(300);
constexpr size_t kMaxPlans = 3;

// A dead rank explains the loss of every tree. Otherwise each tree's own reason is listed.
wire::Failure no_tree_left(const std::vector<wire::Failure>& losses) {
  std::string reasons;
  for (const wire::Failure& loss : losses) {
    if (loss.cause == wire::Cause::kPeer || losses.size() == 1) return {loss.cause, loss.reason};
    if (reasons.find(loss.reason) == std::string::npos) {
      reasons += (reasons.empty() ? "" : "; ") + loss.reason;
    }
  }
  const auto is_refusal = [](const wire::Failure& loss) {
    return loss.cause == wire::Cause::kRefused;
  };
  return {std::ranges::all_of(losses, is_refusal) ? wire::Cause::kRefused : wire::Cause::kSwitch,
          "no tree is left: " + reasons};
}

}  // namespace

TreeSet::TreeSet(const Settings& settings, Time now)
    : groups(settings.remote_groups), settings_(settings) {
  Plan& plan = plans_[version_];
  for (size_t index = 0; index < settings.trees.size(); ++index) {
    plan.trees.emplace_back(Membership(settings, settings.trees[index], index, now), groups,
                            label_of(version_, index), 1);
  }
}

const Plan* TreeSet::current() const {
  const auto found = plans_.find(version_);
  return found == plans_.end() ? nullptr : &found->second;
}

void TreeSet::clear() {
  plans_.clear();
  version_ = 0;
}

void TreeSet::add(uint32_t version, const wire::RankPlan& plan, bool probes_paths, Time now) {
  Plan& added = plans_[version] = {.parts = plan.parts, .known_since = now};
  for (const wire::RankPlan::Tree& tree : plan.trees) {
    const size_t index = added.trees.size();
    Membership membership(settings_, index, tree, now);
    added.needs_ranks |= tree.needs_ranks;
    if (probes_paths) membership.probe_path();
    added.trees.emplace_back(membership, groups, label_of(version, index), tree.share);
  }
  install(plan, added.trees, now);
  if (plans_.size() > kMaxPlans) drop(plans_.upper_bound(version_), now);
}

void TreeSet::install(const wire::RankPlan& plan, std::vector<Tree>& trees, Time now) const {
  OwnAggregator* const own = settings_.rank_trees ? settings_.rank_trees->aggregator : nullptr;
  for (const wire::RankPlan::Aggregator& part : plan.aggregators) {
    const std::string refusal =
        own != nullptr ? own->install(plan.trees[part.tree].admit, part) : "it has none";
    if (refusal.empty()) continue;
    const std::string reason = fmt::format("rank {} cannot aggregate for the controller's plan: {}",
                                           settings_.rank, refusal);
    trees[part.tree].lose({wire::Cause::kRefused, reason, true}, now);
  }
}

uint32_t TreeSet::offer(Time now, bool is_failing_over) const {
  if (plans_.empty() || plans_.rbegin()->first == version_) return 0;
  const auto& [version, plan] = *plans_.rbegin();
  const auto ready = static_cast<size_t>(std::ranges::count_if(
      plan.trees, [](const Tree& tree) { return tree.membership.is_ready(); }));
  const bool has_waited =
      now - plan.known_since >= (is_failing_over ? kUrgentAttachTimeout : kAttachTimeout);
  return ready == plan.trees.size() || (ready != 0 && has_waited) ? version : 0;
}

bool TreeSet::adopt(uint32_t version, Time now) {
  if (!plans_.contains(version)) return false;
  version_ = version;
  while (plans_.begin()->first != version) drop(plans_.begin(), now);
  return true;
}

void TreeSet::empty_plan(Time now) { leave(*current(), now); }

void TreeSet::leave(Plan& plan, Time now) {
  for (Tree& tree : plan.trees) {
    tree.close_channels();
    tree.membership.leave(wire::Heartbeat::kLeavesTree, now);
    leaving.push_back(tree.membership);
  }
  plan.trees.clear();
}

void TreeSet::drop(std::map<uint32_t, Plan>::iterator plan, Time now) {
  leave(plan->second, now);
  plans_.erase(plan);
}

Tree* TreeSet::with_key(uint64_t key) {
  Tree* found = nullptr;
  for_each([&](Tree& tree) {
    if (tree.membership.admit().params.key == key && tree.membership.is_member()) found = &tree;
  });
  return found;
}

Tree& TreeSet::with_channels(SetId set) {
  Tree* found = nullptr;
  for_each([&](Tree& tree) {
    if (tree.channels.set() == set) found = &tree;
  });
  return *found;
}

bool TreeSet::is_busy() const {
  const auto has_busy = [](const std::vector<Tree>& trees) {
    return std::ranges::any_of(trees, &TreeChannels::is_busy, &Tree::channels);
  };
  return has_busy(rank_trees) || std::ranges::any_of(plans_, [&](const auto& entry) {
           return has_busy(entry.second.trees);
         });
}

Tree* TreeSet::with_label(uint8_t label) {
  Tree* newest = nullptr;
  for_each([&](Tree& tree) {
    if (tree.label() == label && tree.membership.is_member()) newest = &tree;
  });
  return newest;
}

Tree* TreeSet::next_recovery_tree(uint8_t label, Time now) {
  const auto order = [&](const Tree& tree) {
    return std::pair(!tree.is_usable(now), static_cast<uint8_t>(tree.label() - label - 1));
  };
  Tree* best = nullptr;
  for_each([&](Tree& tree) {
    if (tree.membership.is_ready() && (best == nullptr || order(tree) < order(*best))) best = &tree;
  });
  return best;
}

void TreeSet::close_channels() {
  for_each([](Tree& tree) { tree.close_channels(); });
}

bool TreeSet::are_all_lost() const {
  const auto is_lost = [](const Tree& tree) { return tree.loss().has_value(); };
  if (std::ranges::any_of(rank_trees, &Membership::is_member, &Tree::membership)) return false;
  return !plans_.empty() && std::ranges::all_of(plans_, [&](const auto& entry) {
    return std::ranges::all_of(entry.second.trees, is_lost);
  });
}

bool TreeSet::are_all_closed() const {
  const auto is_closed = [](const auto& entry) {
    return std::ranges::all_of(entry.second.trees, &Membership::is_closed, &Tree::membership);
  };
  return std::ranges::all_of(plans_, is_closed) &&
         std::ranges::all_of(rank_trees, &Membership::is_closed, &Tree::membership) &&
         std::ranges::all_of(leaving, &Membership::is_closed);
}

std::optional<wire::Failure> TreeSet::silence(Time now) const {
  if (plans_.empty()) return std::nullopt;
  std::vector<wire::Failure> losses;
  for (const Tree& tree : (current() != nullptr ? *current() : plans_.begin()->second).trees) {
    auto loss = tree.loss() ? tree.loss() : tree.membership.silence(now);
    if (!loss && tree.membership.is_cut_off()) {
      loss = {wire::Cause::kSwitch,
              explain_path({{Stall::Kind::kCutOff}, tree.membership.endpoint()}, {})};
    }
    if (!loss) return std::nullopt;
    losses.push_back(*loss);
  }
  std::optional<wire::Failure> of_ranks;
  for (const Tree& tree : rank_trees) {
    const auto loss = tree.loss() ? tree.loss() : tree.membership.silence(now);
    if (!loss && tree.membership.is_member()) return std::nullopt;
    // A dead rank explains the most, and else one reason stands for all.
    if (loss &&
        (!of_ranks || (loss->cause == wire::Cause::kPeer && of_ranks->cause != loss->cause)))
      of_ranks = loss;
  }
  if (losses.empty() && of_ranks) return wire::Failure{wire::Cause::kPeer, of_ranks->reason};
  if (of_ranks) losses.push_back(*of_ranks);
  return no_tree_left(losses);
}

}  // namespace weir::host
