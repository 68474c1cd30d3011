#include "nic/protocol/reliability/report.hpp"

#include <algorithm>
#include <iterator>

namespace weir::host {

void Report::take(Report& other) {
  const auto append = [](auto& to, auto& from) {
    std::ranges::move(from, std::back_inserter(to));
    from.clear();
  };
  append(runs, other.runs);
  append(completions, other.completions);
  append(doubts, other.doubts);
  append(others, other.others);
}

void Report::forget(SetId set) {
  const auto is_of_set = [&](const auto& item) { return item.set == set; };
  std::erase_if(runs, is_of_set);
  std::erase_if(completions, is_of_set);
  std::erase_if(doubts, is_of_set);
}

}  // namespace weir::host
