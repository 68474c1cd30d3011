// An agent's view of the free resources of the whole cluster. The view guides bids, but only the
// owners' lease tables are binding.
#pragma once

#include "ctrl/place/message.hpp"

namespace weir::place {

class ResourceView {
 public:
  // Every resource counts as free until a reading arrives.
  ResourceView(const Cluster& cluster, AgentId self, Time now);

  const Free& free() const { return free_; }
  // The owners that have stopped sending readings. Their resources count as taken.
  std::vector<AgentId> silent_owners() const;

  // Sets the reading of one of this agent's own resources.
  void publish(Resource resource, uint64_t free, Time now);
  Reading reading(Resource resource) const;

  void receive(const std::vector<Reading>& readings, Time now);
  void mark_silent(AgentId owner);
  // Marks as silent the owners that have published nothing new since then.
  void expire(Time since);
  // Floods the new readings to the neighbours.
  void flush(Outbox& out);

 private:
  const Cluster& cluster_;
  AgentId self_;
  Free free_;
  std::vector<uint64_t> versions_;
  std::vector<Time> last_heard_;  // By owner; kNever once it is silent.
  std::vector<Reading> updates_;
};

}  // namespace weir::place
