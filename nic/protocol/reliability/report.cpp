#include "nic/protocol/reliability/report.hpp"

#include <algorithm>
#include <iterator>

namespace weir::host {
namespace {

constexpr size_t kMostOthers = 256;
constexpr size_t kLongestOther = wire::kHeaderBytes + wire::kMaxChunkBytes;

}  // namespace

void Report::add_other(wire::Bytes datagram) {
  if (others.size() < kMostOthers && datagram.size() <= kLongestOther) {
    others.emplace_back(datagram.begin(), datagram.end());
  }
}

void Report::take(Report& other) {
  const auto append = [](auto& to, auto& from) {
    std::ranges::move(from, std::back_inserter(to));
    from.clear();
  };
  append(runs, other.runs);
  append(completions, other.completions);
  append(doubts, other.doubts);
  append(others, other.others);
  others.resize(std::min(others.size(), kMostOthers));
}

void Report::forget(SetId set) {
  const auto is_of_set = [&](const auto& item) { return item.set == set; };
  std::erase_if(runs, is_of_set);
  std::erase_if(completions, is_of_set);
  std::erase_if(doubts, is_of_set);
}

}  // namespace weir::host
