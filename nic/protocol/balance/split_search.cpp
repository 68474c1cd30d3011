#include "nic/protocol/balance/split_search.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace weir::host {
namespace {

constexpr int kAll = SplitSearch::kWhole;
constexpr uint32_t kLongestPause = 64;
// A trial's time must be below this.
constexpr uint32_t kGain = kAll - kAll / 512;
// The best share's time is a surprise if it rises by so many times its usual change, within bounds.
constexpr int kSurprise = 6;
constexpr int kLeastSurprise = kAll / 16;
constexpr int kMostSurprise = kAll / 4;

// A suggestion that is nearer than a sixteenth may be noise.
bool is_well_below(uint32_t share, uint32_t other) { return 16 * share < 15 * other; }

}  // namespace

SplitSearch::Verdict SplitSearch::take(Sample sample) {
  if (share_ == best_) {
    std::exchange(is_probing_, false) ? on_probe(sample.suggested) : on_best(sample);
    return Verdict::kBest;
  }
  if (sample.time == kIncomparable) {
    postpone_trial();
    return Verdict::kWorse;
  }
  postponements_ = 0;
  if (sample.time >= kGain) {
    on_failure();
    return Verdict::kWorse;
  }
  on_gain(sample.suggested);
  return Verdict::kBetter;
}

void SplitSearch::on_probe(uint32_t suggested) {
  if (!is_well_below(suggested, kWhole)) return on_failure();
  share_ = suggested;
  is_leap_ = true;
  goes_up_ = false;
}

void SplitSearch::on_best(Sample sample) {
  // One slow sample is a pause, if the next makes up for it.
  if (was_slow_ && !is_well_below(sample.time, kWhole)) {
    pause_ = 1;
    goes_up_ = false;
  }
  const int rise = sample.time == kIncomparable ? 0 : static_cast<int>(sample.time) - kAll;
  was_slow_ = rise > std::clamp(kSurprise * noise_, kLeastSurprise, kMostSurprise);
  noise_ += (std::min(std::abs(rise), kMostSurprise) - noise_) / 8;
  if (++paused_ < pause_) return;
  is_probing_ = best_ == kWhole;
  if (is_probing_) return;
  goes_up_ |= best_ == 0;
  const bool has_room = goes_up_ && is_well_below(best_, sample.suggested);
  try_step(first_step(sample.suggested));
  is_leap_ = has_room;
}

void SplitSearch::on_gain(uint32_t suggested) {
  const int step = static_cast<int>(share_) - static_cast<int>(best_);
  best_ = share_;
  pause_ = is_leap_ ? 1 : std::max(pause_ / 2, 1U);
  paused_ = 0;
  try_step(std::exchange(is_leap_, false) ? first_step(suggested) : 2 * step);
}

void SplitSearch::on_failure() {
  share_ = best_;
  goes_up_ = !goes_up_;
  pause_ = std::min(2 * pause_, kLongestPause);
  paused_ = 0;
}

// The best share first has to time these calls. The wait grows, so that a job's phases cannot stay
// in step with the trials.
void SplitSearch::postpone_trial() {
  share_ = best_;
  paused_ = pause_ - std::min(pause_, ++postponements_);
}

// Too large a share costs a slow switch dearly, so a step at most doubles it.
void SplitSearch::try_step(int step) {
  const auto best = static_cast<int>(best_);
  share_ = std::clamp(best + std::min(step, std::max(best, kAll / 64)), 0, kAll);
}

// At the best share, a step in vain costs a few percent.
int SplitSearch::first_step(uint32_t suggested) const {
  const auto best = static_cast<int>(best_);
  if (!goes_up_) return -std::clamp(best / 16, kAll / 128, kAll / 32);
  if (is_well_below(best_, suggested)) return static_cast<int>(suggested) - best;
  return std::max(best / 32, kAll / 64);
}

}  // namespace weir::host
