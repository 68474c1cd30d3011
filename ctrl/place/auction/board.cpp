#include "ctrl/place/auction/board.hpp"

namespace weir::place {
namespace {

constexpr size_t kReadingsInADatagram = 64;  // That fits an MTU of 1500.

}  // namespace

Board::Board(const Cluster& cluster, AgentId self, Time now)
    : cluster_(cluster),
      self_(self),
      free_(cluster.capacity()),
      stamps_(cluster.resources()),
      heard_(cluster.agents(), now) {}

std::vector<AgentId> Board::silent_owners() const {
  std::vector<AgentId> silent;
  for (AgentId owner = 0; owner < heard_.size(); ++owner) {
    if (heard_[owner] == kNever) silent.push_back(owner);
  }
  return silent;
}

// Stamps follow the clock, so they go on rising after a restart.
void Board::publish(Resource resource, uint64_t free, Time now) {
  free_[resource] = free;
  stamps_[resource] = std::max<uint64_t>(stamps_[resource] + 1, now.time_since_epoch().count());
  news_.push_back(reading(resource));
}

Reading Board::reading(Resource resource) const {
  return {resource, stamps_[resource], free_[resource]};
}

void Board::hear(const std::vector<Reading>& readings, Time now) {
  for (const Reading& each : readings) {
    if (each.stamp <= stamps_[each.resource]) continue;
    const AgentId owner = cluster_.owner(each.resource);
    if (owner == self_) continue;
    stamps_[each.resource] = each.stamp;
    free_[each.resource] = each.free;
    heard_[owner] = now;
    news_.push_back(each);
  }
}

void Board::give_up_on(AgentId owner) {
  if (owner == self_) return;
  heard_[owner] = kNever;
  for (const Resource resource : cluster_.owned_by(owner)) {
    free_[resource] = 0;
    stamps_[resource] = 0;  // It may come back with its clock set back.
  }
}

void Board::expire(Time since) {
  for (AgentId owner = 0; owner < heard_.size(); ++owner) {
    if (heard_[owner] < since) give_up_on(owner);
  }
}

void Board::flush(Outbox& out) {
  for (auto first = news_.begin(); first != news_.end();) {
    const auto last = first + std::min<ptrdiff_t>(kReadingsInADatagram, news_.end() - first);
    out.push_back({kNeighbours, Readings{{first, last}}});
    first = last;
  }
  news_.clear();
}

}  // namespace weir::place
