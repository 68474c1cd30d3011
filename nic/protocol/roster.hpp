// What a job's ranks tell each other when they start, and which of them root a tree.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "dataplane/wire/net/address.hpp"
#include "dataplane/wire/weir/rank_aggregator.hpp"

namespace weir::host {

inline constexpr size_t kMaxRankTrees = 32;
using wire::kMaxRanksWithRankTrees;

struct RosterEntry {
  uint64_t host = 0;    // The same for ranks that share a kernel and a network namespace.
  uint64_t secret = 0;  // The rank's aggregator admits only those who know it.
  wire::Ipv4 address;   // Of that aggregator, or 0 if there is none.
  uint16_t port = 0;
  uint8_t prefers_switches = 0;  // Ranks' trees are to carry data only when no switch can.
  uint8_t reserved = 0;

  std::string token() const { return std::to_string(secret); }
};
static_assert(sizeof(RosterEntry) == 24);

using Roster = std::vector<RosterEntry>;  // By rank.

// The first rank of each host that has an aggregator, or an even choice of kMaxRankTrees of them.
std::vector<uint16_t> choose_roots(const Roster& roster);
// Where rank `from` reaches that of rank `to`. `meeting` is its own address for the switch or
// rendezvous at which they met.
wire::Endpoint aggregator_of(const Roster& roster, uint16_t to, uint16_t from, wire::Ipv4 meeting);

}  // namespace weir::host
