#include "ctrl/place/auction/auction.hpp"

namespace weir::place {
namespace {

// A neighbour's echo takes two rounds. After this many repeats, it counts as dead.
constexpr int kRoundsToRepeat = 3;
constexpr uint32_t kMaxRepeats = 4;

bool beats(const Bid& one, const Bid& other) {
  return one.value != other.value ? one.value > other.value : one.agent < other.agent;
}

uint32_t everyone(const std::vector<AgentId>& neighbours) { return (1U << neighbours.size()) - 1; }

}  // namespace

Auction::Auction(const Cluster& cluster, const Free& free, AgentId self, const Bids& announcement,
                 Duration round)
    : neighbours_(cluster.neighbours(self)),
      self_(self),
      round_(round),
      bidder_(cluster, free, self, announcement.demand),
      bids_{announcement.origin, announcement.attempt, announcement.demand},
      unconfirmed_(everyone(neighbours_)) {}

std::vector<Share> Auction::shares() const {
  std::vector<Share> shares;
  for (const Bid& winner : bids_.winners) {
    auto share = std::ranges::find(shares, winner.agent, &Share::agent);
    if (share == shares.end()) share = shares.insert(share, {winner.agent, 0});
    ++share->slots;
  }
  return shares;
}

void Auction::receive(AgentId neighbour, const Bids& received) {
  const auto place = std::ranges::find(neighbours_, neighbour);
  if (place == neighbours_.end() || received.winners.size() > bids_.demand.slots) return;
  const uint32_t bit = 1U << (place - neighbours_.begin());
  if (received.wants_answer) owed_answers_ |= bit;
  const auto [mine, theirs] = std::ranges::mismatch(bids_.winners, received.winners);
  const bool has_more = mine != bids_.winners.end();
  if (theirs == received.winners.end()) {
    if (!has_more) unconfirmed_ &= ~bit;
    return;
  }
  if (has_more && !beats(*theirs, *mine)) return;
  first_open_slot_ = std::min<size_t>(first_open_slot_, theirs - received.winners.begin() + 1);
  bids_.winners = received.winners;
  has_changed_ = true;
  unconfirmed_ = everyone(neighbours_) & ~bit;
}

void Auction::bid() {
  std::vector<Bid>& winners = bids_.winners;
  const size_t first = std::exchange(first_open_slot_, kMaxSlots);
  if (!bidder_.has_room() || first >= bids_.demand.slots) return;
  bidder_.rewind();
  for (size_t slot = 0; slot < bids_.demand.slots; ++slot) {
    if (const auto utility = slot >= first ? bidder_.utility() : std::nullopt) {
      const uint32_t before = slot == 0 ? kMaxBid : winners[slot - 1].value;
      const auto lack = static_cast<uint32_t>((1 - *utility) * kBidPerSlot);
      const Bid own{self_, before - std::min(before, lack)};
      if (slot == winners.size() || beats(own, winners[slot])) {
        winners.resize(slot);
        winners.push_back(own);
        unconfirmed_ = everyone(neighbours_);
      }
    }
    if (slot == winners.size()) return;
    bidder_.pass(winners[slot].agent);
  }
}

void Auction::flush(Time now, Outbox& out) {
  if (std::exchange(has_changed_, false)) {
    bid();
    last_change_ = now;
    repeats_ = owed_answers_ = 0;
    out.emplace_back(kNeighbours, bids_);
    return;
  }
  const uint32_t asked = now >= deadline() ? unconfirmed_ : 0;
  repeats_ += asked != 0 ? 1 : 0;
  const uint32_t told = asked | std::exchange(owed_answers_, 0);
  for (size_t place = 0; told >> place != 0; ++place) {
    if ((told >> place & 1) == 0) continue;
    Bids repeat = bids_;
    repeat.wants_answer = (asked >> place & 1) != 0;
    out.emplace_back(neighbours_[place], std::move(repeat));
  }
}

Time Auction::deadline() const {
  if (unconfirmed_ == 0 || repeats_ >= kMaxRepeats) return kNever;
  return last_change_ + round_ * kRoundsToRepeat * (repeats_ + 1);
}

}  // namespace weir::place
