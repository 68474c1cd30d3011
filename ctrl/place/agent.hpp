// One host's agent, with no sockets, clocks or threads: messages and the time go in, and messages
// and a deadline come out. `weir agent`, the replay and the fault tests all drive this class.
#pragma once

#include <list>

#include "ctrl/place/auction/auction.hpp"
#include "ctrl/place/lease/lease_table.hpp"
#include "ctrl/place/origin/origin.hpp"

namespace weir::place {

class Agent {
 public:
  // `now` must count from the same moment as it did before a restart.
  Agent(const Cluster& cluster, AgentId self, const Timing& timing, uint64_t seed, Saved saved,
        Time now);
  Agent(const Agent&) = delete;

  // Call flush() after any of these three, and at the deadline.
  void receive(AgentId from, const Message& message, Time now);
  // Serves a client's request. Send the answer only after any change is saved.
  Jobs serve(const Message& request, Time now);
  void observe(Resource resource, uint64_t used, Time now) {
    lease_table_.observe(resource, used, now);
  }

  // Adds the messages to send to `out`. If it returns true, write saved() to disk before sending
  // them.
  bool flush(Time now, Outbox& out);
  Time deadline() const;
  Saved saved() const;

  std::vector<Event> take_events() { return origin_.take_events(); }
  const Origin& origin() const { return origin_; }
  const LeaseTable& lease_table() const { return lease_table_; }
  const ResourceView& view() const { return view_; }

 private:
  void receive_bids(AgentId from, const Bids& received);
  std::list<Auction>::iterator auction_of(AgentId origin);
  void run_own_auctions(Time now);
  Time closing_time() const;
  Jobs list(const List& request, Time now) const;

  const Cluster& cluster_;
  AgentId self_;
  Timing timing_;
  Outbox out_;
  ResourceView view_;
  LeaseTable lease_table_;
  Origin origin_;
  std::list<Auction> auctions_;   // The latest auction of each origin.
  const Auction* own_ = nullptr;  // This agent's auction, while it is open.
  Time next_refresh_;
};

}  // namespace weir::place
