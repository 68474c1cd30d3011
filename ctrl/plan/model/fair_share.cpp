#include "ctrl/plan/model/fair_share.hpp"

#include <algorithm>
#include <numeric>
#include <queue>

namespace weir::plan {

std::vector<double> fair_rates(const std::vector<Load>& loads,
                               const std::vector<double>& capacity) {
  std::vector<double> left = capacity;
  std::vector<double> rising(capacity.size());  // The load of the rates that still rise.
  std::vector<uint32_t> first_user(capacity.size() + 1);
  for (const Load& load : loads) {
    for (const Use& use : load) {
      rising[use.resource] += use.times;
      ++first_user[use.resource];
    }
  }
  std::partial_sum(first_user.begin(), first_user.end(), first_user.begin());
  std::vector<uint32_t> users(first_user.back());
  for (uint32_t user = 0; user < loads.size(); ++user) {
    for (const Use& use : loads[user]) users[--first_user[use.resource]] = user;
  }

  const auto level = [&](Resource resource) {
    return std::max(0.0, left[resource]) / rising[resource];
  };
  using Entry = std::pair<double, Resource>;
  std::vector<Entry> entries;
  for (Resource resource = 0; resource < capacity.size(); ++resource) {
    if (rising[resource] > 0) entries.emplace_back(level(resource), resource);
  }
  // A resource's level only rises, so a stale entry is popped too early and can be pushed again.
  std::priority_queue queue(std::greater<>{}, std::move(entries));
  std::vector<double> rates(loads.size(), -1);
  for (size_t stopped = 0; stopped < loads.size();) {
    const auto [height, resource] = queue.top();
    queue.pop();
    if (rising[resource] > 1e-12 && level(resource) > height) {
      queue.emplace(level(resource), resource);
      continue;
    }
    for (uint32_t place = first_user[resource]; place < first_user[resource + 1]; ++place) {
      if (rates[users[place]] >= 0) continue;
      rates[users[place]] = height;
      ++stopped;
      for (const Use& use : loads[users[place]]) {
        left[use.resource] -= use.times * height;
        rising[use.resource] -= use.times;
      }
    }
  }
  return rates;
}

}  // namespace weir::plan
