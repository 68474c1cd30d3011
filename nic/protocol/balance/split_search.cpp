#include "nic/protocol/balance/split_search.hpp"

#include <algorithm>
#include <array>

namespace weir::host {
namespace {

constexpr std::array kSteps = {1, -1, -4, 4};  // In 32nds.
constexpr size_t kLongStepDown = 2;
constexpr uint32_t kLongestPause = 64;

bool is_below(uint64_t cost, uint64_t other, uint64_t by_per_mille) {
  return cost * 1000 < other * (1000 - by_per_mille);
}

}  // namespace

void SplitSearch::take(uint32_t cost) {
  switch (phase_) {
    case Phase::kSwitchesAlone:
      switches_cost_ = settled_cost_ = best_cost_ = cost;
      share_ = kWhole * 15 / 16;
      phase_ = Phase::kHelped;
      return;
    case Phase::kHelped:
      if (!is_below(cost, best_cost_, 20)) {
        pause_ = 4;
        return try_share(best_);
      }
      best_ = share_;
      best_cost_ = cost;
      share_ = 0;
      phase_ = Phase::kRanksAlone;
      return;
    case Phase::kRanksAlone: {
      const uint32_t implied = implied_share(switches_cost_, cost);
      if (is_below(cost, best_cost_, 30)) {
        best_ = 0;
        best_cost_ = cost;
      }
      settled_cost_ = best_cost_;
      return try_share(implied);
    }
    case Phase::kBest:
      return on_best(cost);
    case Phase::kTrial:
      return on_trial(cost);
  }
}

// A byte on ranks' trees loads each host's link 2(N - 1)/N times, and through a switch once. At
// this share those links and the switches are both full.
uint32_t SplitSearch::implied_share(uint64_t switches_cost, uint64_t ranks_cost) const {
  const uint64_t hosts = std::max<uint64_t>(hosts_, 2);
  const uint64_t load = 2 * (hosts - 1);
  const uint64_t share =
      kWhole * load * ranks_cost / (load * switches_cost + (load - hosts) * ranks_cost);
  return static_cast<uint32_t>(std::min<uint64_t>(share, kWhole));
}

void SplitSearch::on_best(uint32_t cost) {
  best_cost_ = cost;
  const bool is_surprise = is_below(cost, settled_cost_, 200) || is_below(settled_cost_, cost, 200);
  surprises_ = is_surprise ? surprises_ + 1 : 0;
  if (surprises_ == 2) {
    step_ = cost > settled_cost_ ? kLongStepDown : kLongStepDown + 1;
    settled_cost_ = cost;
    surprises_ = 0;
    pause_ = 1;
  }
  if (++paused_ < pause_) return;
  while (neighbour() == best_) step_ = (step_ + 1) % kSteps.size();
  try_share(neighbour());
}

void SplitSearch::on_trial(uint32_t cost) {
  const bool was_step = share_ == neighbour();
  if (is_below(cost, best_cost_, 5)) {
    best_ = share_;
    settled_cost_ = best_cost_ = cost;
    pause_ = std::max(pause_ / 2, 1U);
    return try_share(was_step ? neighbour() : best_);
  }
  if (was_step) step_ = (step_ + 1) % kSteps.size();
  pause_ = std::min(2 * pause_, kLongestPause);
  try_share(best_);
}

void SplitSearch::try_share(uint32_t share) {
  share_ = share;
  phase_ = share == best_ ? Phase::kBest : Phase::kTrial;
  paused_ = 0;
}

uint32_t SplitSearch::neighbour() const {
  constexpr int kAll = kWhole;
  const auto best = static_cast<int>(best_);
  // Too large a share costs a slow switch dearly, so a step at most doubles it.
  return std::clamp(best + std::min(kSteps[step_] * (kAll / 32), std::max(best, kAll / 32)), 0,
                    kAll);
}

}  // namespace weir::host
