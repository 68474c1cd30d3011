#include "nic/protocol/balancer.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "nic/protocol/ballot.hpp"

namespace weir::host {
namespace {

constexpr uint64_t kWhole = 1 << 16;
// A slow tree keeps this part of its planned share, so that its recovery shows.
constexpr uint64_t kProbeDivisor = 16;
// Shares move only to save this many percent of a call's time.
constexpr uint64_t kLeastGain = 8;

std::vector<uint32_t> normalised(const std::vector<uint64_t>& weights) {
  const uint64_t total = std::accumulate(weights.begin(), weights.end(), uint64_t{0});
  std::vector<uint32_t> shares;
  for (const uint64_t weight : weights) {
    shares.push_back(
        weight == 0 ? 0 : static_cast<uint32_t>(std::max<uint64_t>(1, weight * kWhole / total)));
  }
  return shares;
}

uint64_t time_with(const std::vector<uint32_t>& shares, std::span<const int32_t> costs) {
  uint64_t longest = 0;
  for (size_t tree = 0; tree < shares.size(); ++tree) {
    longest = std::max(longest, uint64_t{shares[tree]} * static_cast<uint32_t>(costs[tree]));
  }
  return longest;
}

}  // namespace

void Balancer::reset(std::vector<uint32_t> planned) {
  for (uint32_t& share : planned) share = std::max(share, 1U);
  shares_ = planned_ = normalised({planned.begin(), planned.end()});
}

size_t Balancer::lead() const { return std::ranges::max_element(shares_) - shares_.begin(); }

void Balancer::apply(std::span<const int32_t> votes, size_t fallback) {
  std::vector<uint64_t> usable(shares_.size());
  bool has_changed = false;
  bool is_measured = true;
  for (size_t tree = 0; tree < shares_.size(); ++tree) {
    if (votes[tree] != kUnusable) usable[tree] = planned_[tree];
    has_changed |= (usable[tree] == 0) != (shares_[tree] == 0);
    is_measured &= votes[tree] > 0;
  }
  if (has_changed) {
    if (std::ranges::max(usable) == 0) usable[fallback] = 1;
    shares_ = normalised(usable);
  } else if (is_measured) {
    equalise(votes);
  }
}

void Balancer::equalise(std::span<const int32_t> costs) {
  std::vector<uint64_t> rates(shares_.size());
  for (size_t tree = 0; tree < rates.size(); ++tree) {
    if (shares_[tree] != 0) rates[tree] = (uint64_t{1} << 40) / static_cast<uint32_t>(costs[tree]);
  }
  const std::vector<uint32_t> even = normalised(rates);
  for (size_t tree = 0; tree < rates.size(); ++tree) {
    if (shares_[tree] != 0)
      rates[tree] = std::max<uint64_t>(even[tree], planned_[tree] / kProbeDivisor);
  }
  std::vector<uint32_t> proposed = normalised(rates);
  if (time_with(proposed, costs) * 100 < time_with(shares_, costs) * (100 - kLeastGain)) {
    shares_ = std::move(proposed);
  }
}

}  // namespace weir::host
