// One agent's part in one auction: max-consensus on the list of winning bids.
//
// Lists are ordered by their first slot that differs: the higher bid wins, and then the lower
// agent. An agent keeps the greatest list that it has heard, and bids again for the slots after the
// one that changed. Taking a maximum does not care for repeats or order. A bid depends only on the
// slots before it, so each slot is settled at most one diameter of rounds after the one before.
#pragma once

#include "ctrl/place/auction/bidder.hpp"
#include "ctrl/place/message.hpp"

namespace weir::place {

class Auction {
 public:
  // A bid values the placement up to its slot: kMaxBid, less each slot's shortfall from a utility
  // of 1. Bids thus never rise along a list, and those for one slot are ordered by utility.
  static constexpr uint32_t kMaxBid = 1U << 31;
  static constexpr uint32_t kBidPerSlot = kMaxBid / kMaxSlots;

  // The winners in `announcement` are ignored. `free` must outlive the auction.
  Auction(const Cluster& cluster, const Free& free, AgentId self, const Bids& announcement,
          Duration round);

  const Bids& bids() const { return bids_; }
  Time last_change() const { return last_change_; }
  // The winners, each host once, in the order of their first slots.
  std::vector<Share> shares() const;

  void receive(AgentId neighbour, const Bids& received);
  // Bids again if the list has changed, and sends it to the neighbours that may not have it.
  void flush(Time now, Outbox& out);
  Time deadline() const;

 private:
  void bid();

  const std::vector<AgentId>& neighbours_;
  AgentId self_;
  Duration round_;
  Bidder bidder_;
  Bids bids_;
  size_t first_open_slot_ = 0;  // The first slot that still needs a bid.
  bool has_changed_ = true;
  Time last_change_{};
  uint32_t repeats_ = 0;
  // Bitmaps of neighbours: those that have not echoed our list, and those that asked for it.
  uint32_t unconfirmed_;
  uint32_t owed_answers_ = 0;
};

}  // namespace weir::place
