#include "nic/protocol/roster.hpp"

#include <set>

namespace weir::host {

std::vector<uint16_t> choose_roots(const Roster& roster) {
  if (roster.size() > kMaxRanksWithRankTrees) return {};
  std::set<uint64_t> hosts;
  std::vector<uint16_t> firsts;
  for (size_t rank = 0; rank < roster.size(); ++rank) {
    if (roster[rank].address.value != 0 && hosts.insert(roster[rank].host).second)
      firsts.push_back(static_cast<uint16_t>(rank));
  }
  if (firsts.size() <= kMaxRankTrees) return firsts;
  std::vector<uint16_t> roots(kMaxRankTrees);
  for (size_t at = 0; at < roots.size(); ++at)
    roots[at] = firsts[at * firsts.size() / roots.size()];
  return roots;
}

// A rank that reached the meeting place over loopback is on that place's host.
wire::Endpoint aggregator_of(const Roster& roster, uint16_t to, uint16_t from, wire::Ipv4 meeting) {
  const RosterEntry& root = roster[to];
  const bool is_loopback = root.address.value >> 24 == 127;
  return {is_loopback && root.host != roster[from].host ? meeting : root.address, root.port};
}

}  // namespace weir::host
