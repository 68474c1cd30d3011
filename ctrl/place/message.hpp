// Everything that agents say to each other and to `weir submit`. Each message may be lost, repeated
// or overtaken.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "ctrl/place/job.hpp"

namespace weir::place {

// One try at placing a job: an auction, and then its leases. An origin's numbers only rise.
using Attempt = uint64_t;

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
  uint64_t stamp = 0;  // Its owner's. The higher is the newer.
  uint64_t free = 0;
};

// To neighbours, which pass on what is new to them.
struct Readings {
  std::vector<Reading> items;
};

// From a job's origin to an owner. With claims it asks for a lease, and without for a longer one.
struct Ask {
  Attempt attempt = 0;
  uint64_t step = 0;  // Tells the answers to an attempt's asks apart.
  Duration term{};
  JobId job = 0;
  std::string name;
  std::vector<Claim> claims;
};

struct Answer {
  Attempt attempt = 0;
  uint64_t step = 0;
  bool is_granted = false;
  Resource lacking = kNone;  // In a refusal, kNone says that there is no such lease.
  std::vector<Reading> readings;
};

// From an owner to an origin: is this attempt still alive? Only "no" is answered, by End.
struct Check {
  Attempt attempt = 0;
  bool is_revoked = false;  // A user has released it here.
};

// From an origin: the attempt is over, for good.
struct End {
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
  uint64_t renewal = 0;  // Tells it from its repeats.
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

using Message =
    std::variant<Bids, Readings, Ask, Answer, Check, End, Submit, Renew, Release, List, Jobs>;

inline constexpr AgentId kNeighbours = kNone - 1;
inline constexpr AgentId kClient = kNone - 2;

struct Letter {
  AgentId to = 0;  // Or kNeighbours.
  Message message;
};
using Outbox = std::vector<Letter>;

struct Pace {
  Duration round = std::chrono::milliseconds(20);  // What a message may take, with its handling.
  Duration refresh = std::chrono::seconds(1);      // Between an owner's readings and checks.
  Duration retry = std::chrono::seconds(1);        // Between tries of a job that waits.
  Duration patience = std::chrono::seconds(2);     // For an owner's answer.
  Duration hold = std::chrono::seconds(10);        // A lease's term until all owners have granted.
};

}  // namespace weir::place
