#include "nic/protocol/balance/balancer.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "nic/protocol/balance/cost.hpp"

namespace weir::host {
namespace {

using Shares = std::vector<uint32_t>;

constexpr uint64_t kWhole = 1 << 20;
// A slow tree keeps this part of its planned share, so that its recovery shows.
constexpr uint32_t kProbeDivisor = 64;
// A few chunks can pass in a shaper's burst, so a small share grows at most by this factor.
constexpr uint64_t kMostGrowth = 8;
// In percent of a call's time: a loss that moves the shares at once, and one that is tolerated.
constexpr uint64_t kGraveLoss = 25;
constexpr uint64_t kSlightLoss = 3;
// For a loss between those two, each sync moves the shares by this fraction.
constexpr uint64_t kSmoothing = 4;

Shares normalised(const std::vector<uint64_t>& weights) {
  const uint64_t total = std::accumulate(weights.begin(), weights.end(), uint64_t{0});
  Shares shares;
  for (const uint64_t weight : weights) {
    shares.push_back(
        weight == 0 ? 0 : static_cast<uint32_t>(std::max<uint64_t>(1, weight * kWhole / total)));
  }
  return shares;
}

// Whether a call takes over `percent` longer with these shares than with the best.
bool loses(const Shares& shares, const Shares& best, uint64_t percent) {
  for (size_t tree = 0; tree < shares.size(); ++tree) {
    if (uint64_t{shares[tree]} * 100 > best[tree] * (100 + percent)) return true;
  }
  return false;
}

bool saw_change(int32_t cost) { return cost != kUnusable && cost > kSawChange; }

uint64_t distance(const Shares& one, const Shares& other) {
  uint64_t sum = 0;
  for (size_t tree = 0; tree < one.size(); ++tree)
    sum += std::max(one[tree], other[tree]) - std::min(one[tree], other[tree]);
  return sum;
}

// A tree may have sped up only because others had finished and left it their links. So a change of
// pace earns it no more than the share that it has, or that it was planned to have. But what it
// carries far beyond the others' rate, it cannot have got from them.
void limit_gains(std::vector<uint64_t>& rates, std::span<const int32_t> costs, const Shares& shares,
                 const Shares& planned) {
  uint64_t steady_rate = 0;
  uint64_t left = kWhole;
  for (size_t tree = 0; tree < rates.size(); ++tree) {
    if (saw_change(costs[tree])) {
      left -= std::min<uint64_t>(left - 1, std::max(shares[tree], planned[tree]));
    } else {
      steady_rate += rates[tree];
    }
  }
  for (size_t tree = 0; tree < rates.size() && steady_rate != 0; ++tree) {
    if (!saw_change(costs[tree])) continue;
    const uint64_t most = steady_rate * std::max(shares[tree], planned[tree]) / left;
    const uint64_t own = rates[tree] - std::min(rates[tree], 2 * steady_rate);
    rates[tree] = std::min(rates[tree], std::max(most + 1, own));
  }
}

}  // namespace

void Balancer::reset(const std::vector<uint32_t>& planned) {
  planned_ = normalised({planned.begin(), planned.end()});
  shares_ = aim_ = usable_ = among(std::vector<int32_t>(planned.size()));
}

// The plan's shares among the trees that are usable, or else equal ones among its standby trees.
Shares Balancer::among(std::span<const int32_t> costs) const {
  std::vector<uint64_t> weights(planned_.size());
  for (size_t tree = 0; tree < weights.size(); ++tree)
    weights[tree] = costs[tree] == kUnusable ? 0 : planned_[tree];
  if (std::ranges::all_of(weights, std::logical_not())) {
    for (size_t tree = 0; tree < weights.size(); ++tree)
      weights[tree] = costs[tree] == kUnusable ? 0 : 1;
  }
  return normalised(weights);
}

size_t Balancer::lead() const { return std::ranges::max_element(shares_) - shares_.begin(); }

size_t Balancer::trees_in_use() const { return shares_.size() - std::ranges::count(shares_, 0U); }

bool Balancer::choose_trees(std::span<const int32_t> costs, size_t fallback) {
  Shares usable = among(costs);
  if (std::ranges::max(usable) == 0) usable[fallback] = kWhole;
  if (usable == usable_) return false;
  shares_ = aim_ = usable_ = usable;
  return true;
}

void Balancer::follow(std::span<const int32_t> costs) {
  bool is_measured = false;
  for (size_t tree = 0; tree < shares_.size(); ++tree)
    is_measured |= shares_[tree] != 0 && without_flag(costs[tree]) != 0;
  if (is_measured) move_towards(equalised(costs), std::ranges::any_of(costs, saw_change));
}

// The shares with which all trees would finish together.
Shares Balancer::equalised(std::span<const int32_t> costs) const {
  std::vector<uint64_t> rates(shares_.size());
  uint64_t measured = 0;
  for (size_t tree = 0; tree < rates.size(); ++tree) {
    if (shares_[tree] == 0 || without_flag(costs[tree]) == 0) continue;
    rates[tree] = (uint64_t{1} << 36) / without_flag(costs[tree]);
    measured += shares_[tree];
  }
  limit_gains(rates, costs, shares_, usable_);
  const Shares even = normalised(rates);
  std::vector<uint64_t> weights(shares_.size());
  for (size_t tree = 0; tree < rates.size(); ++tree) {
    const uint64_t share = shares_[tree];
    if (share == 0) continue;
    // A tree that carried too little to be timed gets more, up to its planned share.
    const uint64_t wanted = even[tree] != 0 ? even[tree] * measured / kWhole
                                            : std::clamp<uint64_t>(usable_[tree], share, 3 * share);
    weights[tree] = std::max<uint64_t>(std::min(wanted, kMostGrowth * share),
                                       usable_[tree] / kProbeDivisor + 1);
  }
  return normalised(weights);
}

void Balancer::move_towards(const Shares& best, bool is_sudden) {
  // Too small a share loses little time, but hides how much more its tree could carry.
  const bool is_starved = loses(best, shares_, 100);
  const bool is_homeward = 2 * distance(best, usable_) < distance(shares_, usable_);
  const bool is_grave = loses(shares_, best, is_sudden ? kGraveLoss / 2 : kGraveLoss);
  if (is_grave || is_starved || is_homeward) {
    aim_ = best;
  } else {
    for (size_t tree = 0; tree < aim_.size(); ++tree)
      aim_[tree] = static_cast<uint32_t>(((kSmoothing - 1) * aim_[tree] + best[tree]) / kSmoothing);
  }
  if (!loses(usable_, aim_, kSlightLoss)) {
    shares_ = usable_;
  } else if (loses(shares_, aim_, kSlightLoss) || loses(aim_, shares_, kGraveLoss)) {
    shares_ = aim_;
  }
}

}  // namespace weir::host
