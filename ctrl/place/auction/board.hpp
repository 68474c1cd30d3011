// What an agent has heard is free, everywhere. It guides bids; only owners' ledgers are binding.
#pragma once

#include "ctrl/place/message.hpp"

namespace weir::place {

class Board {
 public:
  // It takes all to be idle until it hears otherwise.
  Board(const Cluster& cluster, AgentId self, Time now);

  const Free& free() const { return free_; }
  // Those whose resources count as taken, because nothing has come from them.
  std::vector<AgentId> silent_owners() const;

  // For the agent's own resources.
  void publish(Resource resource, uint64_t free, Time now);
  Reading reading(Resource resource) const;

  void hear(const std::vector<Reading>& readings, Time now);
  void give_up_on(AgentId owner);
  // Gives up on the owners that have published nothing new since then.
  void expire(Time since);
  // Passes the news on to the neighbours.
  void flush(Outbox& out);

 private:
  const Cluster& cluster_;
  AgentId self_;
  Free free_;
  std::vector<uint64_t> stamps_;
  std::vector<Time> heard_;  // By owner; kNever once it is silent.
  std::vector<Reading> news_;
};

}  // namespace weir::place
