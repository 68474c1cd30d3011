// One host's agent, with no sockets, clocks or threads: messages and the time go in, and messages
// and a deadline come out. `weir agent`, the replay and the fault tests all drive this class.
#pragma once

#include <list>

#include "ctrl/place/auction/auction.hpp"
#include "ctrl/place/lease/desk.hpp"
#include "ctrl/place/lease/ledger.hpp"

namespace weir::place {

// What an agent must still know after a crash.
struct Saved {
  std::vector<Lease> leases;
  std::vector<Job> jobs;
};

class Agent {
 public:
  // `now` must count from the same moment as it did before a restart.
  Agent(const Cluster& cluster, AgentId self, const Pace& pace, uint64_t seed, Saved saved,
        Time now);
  Agent(const Agent&) = delete;

  // Call flush() after any of these three, and at the deadline.
  void receive(AgentId from, const Message& message, Time now);
  // A client's request. The answer, too, may leave only once a change is saved.
  Jobs serve(const Message& request, Time now);
  void observe(Resource resource, uint64_t used, Time now) { ledger_.observe(resource, used, now); }

  // Adds what it has to say to `out`. If it returns true, saved() must be on disk before that
  // leaves.
  bool flush(Time now, Outbox& out);
  Time deadline() const;
  Saved saved() const;

  std::vector<Event> take_events() { return desk_.take_events(); }
  const Desk& desk() const { return desk_; }
  const Ledger& ledger() const { return ledger_; }
  const Board& board() const { return board_; }

 private:
  void hear_bids(AgentId from, const Bids& heard);
  std::list<Auction>::iterator auction_of(AgentId origin);
  void run_own_auctions(Time now);
  Time closing_time() const;
  Jobs list(const List& request, Time now) const;

  const Cluster& cluster_;
  AgentId self_;
  Pace pace_;
  Board board_;
  Ledger ledger_;
  Desk desk_;
  std::list<Auction> auctions_;   // The latest of each origin.
  const Auction* own_ = nullptr;  // While it is open.
  Time next_refresh_;
  Outbox out_;
};

}  // namespace weir::place
