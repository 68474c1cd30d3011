// What a job asks for, and what it gets.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ctrl/place/cluster.hpp"
#include "dataplane/base/time.hpp"

namespace weir::place {

using JobId = uint64_t;

inline constexpr uint32_t kMaxSlots = 1024;
inline constexpr uint64_t kMaxDevices = 1'000'000 * kWholeDevice;  // Per slot.
inline constexpr uint64_t kMaxRateBps = 1'000'000'000'000'000;
inline constexpr Duration kMaxTerm = std::chrono::years(50);

// kCentral holds no auction. It is the replay's baseline, and agents refuse it from the network.
enum class Policy : uint8_t { kPacking, kDominantShare, kMostFree, kFewestFree, kCentral };
inline constexpr std::array<std::string_view, 5> kPolicyNames = {"packing", "drf", "most-free",
                                                                 "fewest-free", "central"};

// What weights the policy's score in a bid.
enum class Weights : uint8_t { kNeither, kBandwidth, kAggregation, kBoth };
inline constexpr std::array<std::string_view, 4> kWeightsNames = {"none", "bandwidth",
                                                                  "aggregation", "both"};

struct Demand {
  uint32_t slots = 1;
  uint32_t max_per_host = kMaxSlots;
  uint64_t cpus = 0;  // Per slot, in thousandths.
  uint64_t gpus = 0;
  uint64_t rate_bps = 0;  // What each of its hosts would send, if it has several.
  uint64_t min_rate_bps = 0;
  uint64_t memory_bytes = 0;  // At each aggregator.
  Policy policy = Policy::kPacking;
  Weights weights = Weights::kBoth;

  bool weighs(Weights term) const { return weights == term || weights == Weights::kBoth; }
  bool operator==(const Demand&) const = default;
};

// How much of each resource is free, as far as someone knows.
using Free = std::vector<uint64_t>;

// How many of the job's slots the host can hold.
inline uint32_t room_on(const Cluster& cluster, AgentId agent, const Demand& demand,
                        const Free& free) {
  const uint64_t cpus = free[cluster.of(cluster.host(agent), Cluster::kCpus)];
  const uint64_t gpus = free[cluster.of(cluster.host(agent), Cluster::kGpus)];
  if (cpus < demand.cpus || gpus < demand.gpus) return 0;
  uint64_t room = std::min(demand.slots, demand.max_per_host);
  if (demand.cpus != 0) room = std::min(room, cpus / demand.cpus);
  if (demand.gpus != 0) room = std::min(room, gpus / demand.gpus);
  return room;
}

struct Allocation {
  Resource resource = 0;
  uint64_t amount = 0;
  bool operator==(const Allocation&) const = default;
};

// The slots that one host has won. They take consecutive ranks.
struct Share {
  AgentId agent = 0;
  uint32_t slots = 0;
  bool operator==(const Share&) const = default;
};

struct Placement {
  std::vector<Share> shares;
  uint64_t rate_bps = 0;
  std::vector<NodeId> aggregators;  // The nodes on which the job reserves memory.
  bool operator==(const Placement&) const = default;
};

// What an agent says of a job.
struct JobView {
  // An agent that only holds a lease for another agent's job shows it as kLeased.
  enum class State : uint8_t { kQueued, kPlaced, kLeased, kEnded };

  JobId id = 0;
  std::string name;
  AgentId origin = 0;  // The agent that it was submitted to.
  State state = State::kQueued;
  Demand demand;
  std::string reason;  // Why it waits, has ended or was not renewed; empty before its first try.
  Placement placement;
  Duration left{};       // Until its leases end.
  uint64_t renewal = 0;  // The last renewal that has finished.
};

std::string bps_text(uint64_t rate_bps);
// Throws Error, with the cause, if the job would not fit even into the empty cluster.
void check_possible(const Cluster& cluster, const Demand& demand);
// The default for `min_rate_bps`: a share of the rate, or of the slowest link if that is less.
uint64_t floor_for(const Cluster& cluster, uint64_t rate_bps, double share);
// Why `free` has no room for all slots; empty if it has.
std::string lack_of_room(const Cluster& cluster, const Demand& demand, const Free& free);

}  // namespace weir::place
