#include "nic/protocol/balancer.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "nic/protocol/ballot.hpp"

namespace weir::host {
namespace {

using Shares = std::vector<uint32_t>;

constexpr uint64_t kWhole = 1 << 20;
// A slow tree keeps this part of its planned share, so that its recovery shows.
constexpr uint32_t kProbeDivisor = 64;
// A few chunks can pass in a shaper's burst, so a small share grows at most by this factor.
constexpr uint64_t kMostGrowth = 4;
// In percent of a call's time: a loss that is acted on at once, and one that is put up with.
constexpr uint64_t kGraveLoss = 25;
constexpr uint64_t kSlightLoss = 3;
// Between those, each ballot has this part of a say.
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

uint32_t cost_in(int32_t vote) { return vote <= 0 ? 0 : vote & ~kSawChange; }

}  // namespace

void Balancer::reset(std::vector<uint32_t> planned) {
  for (uint32_t& share : planned) share = std::max(share, 1U);
  shares_ = aim_ = usable_ = planned_ = normalised({planned.begin(), planned.end()});
}

size_t Balancer::lead() const { return std::ranges::max_element(shares_) - shares_.begin(); }

void Balancer::apply(std::span<const int32_t> votes, size_t fallback) {
  votes = votes.first(shares_.size());
  std::vector<uint64_t> usable(shares_.size());
  bool has_changed = false;
  bool is_measured = false;
  for (size_t tree = 0; tree < shares_.size(); ++tree) {
    if (votes[tree] != kUnusable) usable[tree] = planned_[tree];
    has_changed |= (usable[tree] == 0) != (shares_[tree] == 0);
    is_measured |= shares_[tree] != 0 && cost_in(votes[tree]) != 0;
  }
  if (has_changed) {
    if (std::ranges::max(usable) == 0) usable[fallback] = 1;
    shares_ = aim_ = usable_ = normalised(usable);
  } else if (is_measured) {
    const auto saw_change = [](int32_t vote) { return vote != kUnusable && vote > kSawChange; };
    move_towards(equalised(votes), std::ranges::any_of(votes, saw_change));
  }
}

// The shares with which all trees would finish together.
Shares Balancer::equalised(std::span<const int32_t> votes) const {
  std::vector<uint64_t> rates(shares_.size());
  uint64_t measured = 0;
  for (size_t tree = 0; tree < rates.size(); ++tree) {
    if (shares_[tree] == 0 || cost_in(votes[tree]) == 0) continue;
    rates[tree] = (uint64_t{1} << 42) / cost_in(votes[tree]);
    measured += shares_[tree];
  }
  const Shares even = normalised(rates);
  std::vector<uint64_t> weights(shares_.size());
  for (size_t tree = 0; tree < rates.size(); ++tree) {
    const uint64_t share = shares_[tree];
    if (share == 0) continue;
    // One that carried too little to be timed gets more, up to its plan, until it can be.
    const uint64_t wanted = even[tree] != 0 ? even[tree] * measured / kWhole
                                            : std::clamp<uint64_t>(usable_[tree], share, 3 * share);
    weights[tree] = std::max<uint64_t>(std::min(wanted, kMostGrowth * share),
                                       usable_[tree] / kProbeDivisor + 1);
  }
  return normalised(weights);
}

void Balancer::move_towards(const Shares& best, bool saw_change) {
  // Too small a share loses little time, but hides how much more its tree could carry.
  if (saw_change || loses(shares_, best, kGraveLoss) || loses(best, shares_, 100)) {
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
