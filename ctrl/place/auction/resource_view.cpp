#include "ctrl/place/auction/resource_view.hpp"

namespace weir::place {
namespace {

constexpr size_t kReadingsInADatagram = 64;  // Fits an MTU of 1500.

}  // namespace

ResourceView::ResourceView(const Cluster& cluster, AgentId self, Time now)
    : cluster_(cluster),
      self_(self),
      free_(cluster.capacity()),
      versions_(cluster.resources()),
      last_heard_(cluster.agents(), now) {}

std::vector<AgentId> ResourceView::silent_owners() const {
  std::vector<AgentId> silent;
  for (AgentId owner = 0; owner < last_heard_.size(); ++owner) {
    if (last_heard_[owner] == kNever) silent.push_back(owner);
  }
  return silent;
}

void ResourceView::publish(Resource resource, uint64_t free, Time now) {
  free_[resource] = free;
  advance_counter(versions_[resource], now);
  updates_.push_back(reading(resource));
}

Reading ResourceView::reading(Resource resource) const {
  return {resource, versions_[resource], free_[resource]};
}

void ResourceView::receive(const std::vector<Reading>& readings, Time now) {
  for (const Reading& each : readings) {
    if (each.version <= versions_[each.resource]) continue;
    const AgentId owner = cluster_.owner(each.resource);
    if (owner == self_) continue;
    versions_[each.resource] = each.version;
    free_[each.resource] = each.free;
    last_heard_[owner] = now;
    updates_.push_back(each);
  }
}

void ResourceView::mark_silent(AgentId owner) {
  if (owner == self_) return;
  last_heard_[owner] = kNever;
  for (const Resource resource : cluster_.owned_by(owner)) {
    free_[resource] = 0;
    versions_[resource] = 0;  // The owner may return with its clock set back.
  }
}

void ResourceView::expire(Time since) {
  for (AgentId owner = 0; owner < last_heard_.size(); ++owner) {
    if (last_heard_[owner] < since) mark_silent(owner);
  }
}

void ResourceView::flush(Outbox& out) {
  for (auto first = updates_.begin(); first != updates_.end();) {
    const auto last = first + std::min<ptrdiff_t>(kReadingsInADatagram, updates_.end() - first);
    out.emplace_back(kNeighbours, Readings{{first, last}});
    first = last;
  }
  updates_.clear();
}

}  // namespace weir::place
