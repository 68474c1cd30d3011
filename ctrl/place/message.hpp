// The messages between agents, and between them and `weir submit`. Each may be lost, repeated or
// reordered.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "ctrl/place/job.hpp"

namespace weir::place {

// One try at placing a job: an auction, and then its leases. An origin's numbers only rise.
using Attempt = uint64_t;

// Returns the counter's next value. Counters follow the clock, so they keep rising after a restart.
inline uint64_t advance_counter(uint64_t& counter, Time now) {
  return counter = std::max<uint64_t>(counter + 1, now.time_since_epoch().count());
}

struct Bid {
  AgentId agent = 0;
  uint32_t value = 0;
  bool operator==(const Bid&) const = default;
};

// To neighbours: the best bids that the sender knows, by slot.
struct Bids {
  AgentId origin = 0;
  Attempt attempt = 0;
  Demand demand;
  std::vector<Bid> winners;
  bool wants_answer = false;
};

struct Reading {
  Resource resource = 0;
  uint64_t version = 0;  // Set by the resource's owner. Higher is newer.
  uint64_t free = 0;
};

// To neighbours, which pass on what is new to them.
struct Readings {
  std::vector<Reading> items;
};

// From a job's origin to an owner. With allocations it asks for a new lease, and without them it
// extends one.
struct LeaseRequest {
  Attempt attempt = 0;
  uint64_t step = 0;  // Matches a reply to one of the attempt's requests.
  Duration term{};
  JobId job = 0;
  std::string name;
  std::vector<Allocation> allocations;
};

struct LeaseReply {
  Attempt attempt = 0;
  uint64_t step = 0;
  bool is_granted = false;
  Resource exhausted = kNone;  // Why it was refused; kNone if there is no such lease.
  std::vector<Reading> readings;
};

// From an owner to an origin: is this attempt still alive? Only "no" is answered, by LeaseEnd.
struct LeaseCheck {
  Attempt attempt = 0;
  bool is_revoked = false;  // A user has released the job at this owner.
};

// From an origin: the attempt is over, for good.
struct LeaseEnd {
  Attempt attempt = 0;
};

// The rest are a client's requests, and Jobs is the answer to each.
struct Submit {
  JobId job = 0;
  std::string name;
  Demand demand;
  Duration term{};
};

struct Renew {
  JobId job = 0;
  uint64_t renewal = 0;  // Distinguishes a new renewal from a retransmission.
  Duration term{};
};

struct Release {
  JobId job = 0;
};

struct List {
  std::string name;  // Empty for all.
  JobId after = 0;
};

struct Jobs {
  std::vector<JobView> items;  // By rising id.
  bool has_more = false;
};

using Message = std::variant<Bids, Readings, LeaseRequest, LeaseReply, LeaseCheck, LeaseEnd, Submit,
                             Renew, Release, List, Jobs>;

inline constexpr AgentId kNeighbours = kNone - 1;
inline constexpr AgentId kClient = kNone - 2;

struct Outgoing {
  AgentId to = 0;  // Or kNeighbours.
  Message message;
};
using Outbox = std::vector<Outgoing>;

struct Timing {
  Duration round = std::chrono::milliseconds(20);  // The longest delivery and handling time.
  Duration refresh = std::chrono::seconds(1);      // Between an owner's readings and checks.
  Duration retry = std::chrono::seconds(1);        // Between tries of a job that waits.
  Duration timeout = std::chrono::seconds(2);      // The wait for an owner's reply.
  Duration hold = std::chrono::seconds(10);        // A lease's term until all owners have granted.
};

}  // namespace weir::place
