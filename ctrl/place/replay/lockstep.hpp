// A cluster's agents in virtual time, on a network that delivers every message in one round.
#pragma once

#include <deque>

#include "ctrl/place/agent.hpp"

namespace weir::place {

struct MessageCounts {
  uint64_t bids = 0;
  uint64_t readings = 0;
  uint64_t leases = 0;
};

class Lockstep {
 public:
  // Nothing fails here, so no agent refreshes, retries by the clock or lets a lease run out.
  static constexpr Timing kTiming{.refresh = kMaxTerm, .retry = kMaxTerm};

  // Runs until the agents have exchanged their first readings.
  Lockstep(const Cluster& cluster, uint64_t seed);

  Time now() const { return now_; }
  // When something happens next, or kNever.
  Time next() const;
  // `time` must not be after next().
  void advance(Time time);

  Agent& agent(AgentId id) { return agents_[id]; }
  JobView serve(AgentId id, const Message& request);
  const MessageCounts& counts() const { return counts_; }

 private:
  struct Sent {
    AgentId from;
    Outgoing outgoing;
  };

  void flush(AgentId id);

  const Cluster& cluster_;
  Time now_{std::chrono::hours(1)};
  std::deque<Agent> agents_;
  std::vector<Time> deadlines_;
  std::vector<Sent> in_flight_;
  std::vector<Sent> arriving_;
  Time arrival_ = kNever;
  Outbox out_;
  MessageCounts counts_;
};

}  // namespace weir::place
