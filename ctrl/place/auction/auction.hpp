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
  // A bid is the worth of the placement up to its slot: this, less what each slot's utility lacks
  // of 1. So bids never rise along a list, and those for one slot are in the order of their
  // utility.
  static constexpr uint32_t kFullWorth = 1U << 31;
  static constexpr uint32_t kWorthOfASlot = kFullWorth / kMaxSlots;

  // `call` names the auction; its winners are not looked at. `free` must outlive the auction.
  Auction(const Cluster& cluster, const Free& free, AgentId self, const Bids& call, Duration round);

  const Bids& bids() const { return bids_; }
  Time last_change() const { return last_change_; }
  // The winners, each host once, in the order of their first slots.
  std::vector<Share> shares() const;

  void hear(AgentId neighbour, const Bids& heard);
  // Bids on what it has heard, and tells the neighbours what they may not know.
  void flush(Time now, Outbox& out);
  Time deadline() const;

 private:
  void bid();

  const std::vector<AgentId>& neighbours_;
  AgentId self_;
  Duration round_;
  Bidder bidder_;
  Bids bids_;
  size_t first_open_slot_ = 0;  // It has yet to bid from here on.
  bool has_changed_ = true;
  Time last_change_{};
  uint32_t repeats_ = 0;
  // Each has a bit for every neighbour.
  uint32_t in_doubt_;
  uint32_t owed_ = 0;
};

}  // namespace weir::place
