#include "ctrl/place/lease/lease_table.hpp"

namespace weir::place {
namespace {

// An owner's clock may run faster than the origin's, by up to one part in this many.
constexpr int kDrift = 1000;

}  // namespace

LeaseTable::LeaseTable(const Cluster& cluster, AgentId self, ResourceView& view,
                       std::vector<Lease> saved, Time now)
    : cluster_(cluster), view_(view) {
  for (const Resource resource : cluster.owned_by(self)) accounts_[resource] = {};
  for (Lease& lease : saved) add(std::move(lease), now);
}

std::vector<Lease>::iterator LeaseTable::find(AgentId origin, Attempt attempt) {
  return std::ranges::find_if(leases_, [&](const Lease& lease) {
    return lease.origin == origin && lease.attempt == attempt;
  });
}

uint64_t LeaseTable::free(Resource resource) const {
  const Account& account = accounts_.at(resource);
  const uint64_t capacity = cluster_.capacity()[resource];
  return capacity - std::min(capacity, std::max(account.leased, account.observed));
}

Resource LeaseTable::first_exhausted(const std::vector<Allocation>& allocations) const {
  std::map<Resource, uint64_t> taken;
  for (const auto& [resource, amount] : allocations) {
    if (!accounts_.contains(resource) || amount > free(resource) - taken[resource]) return resource;
    taken[resource] += amount;
  }
  return kNone;
}

void LeaseTable::add(Lease lease, Time now) {
  for (const auto& [resource, amount] : lease.allocations) {
    accounts_.at(resource).leased += amount;
    view_.publish(resource, free(resource), now);
  }
  next_expiry_ = std::min(next_expiry_, lease.until);
  leases_.push_back(std::move(lease));
  has_changed_ = true;
}

void LeaseTable::free_resources(Lease& lease, Time now) {
  for (const auto& [resource, amount] : std::exchange(lease.allocations, {})) {
    accounts_.at(resource).leased -= amount;
    view_.publish(resource, free(resource), now);
  }
  has_changed_ = true;
}

LeaseReply LeaseTable::serve(AgentId origin, const LeaseRequest& request, Time now) {
  expire(now);
  LeaseReply reply{.attempt = request.attempt, .step = request.step};
  const Time until = now + request.term + request.term / kDrift;
  if (const auto lease = find(origin, request.attempt); lease != leases_.end()) {
    reply.is_granted = !lease->allocations.empty();
    lease->until = std::max(lease->until, until);
    has_changed_ = true;
  } else if (!request.allocations.empty()) {
    reply.exhausted = first_exhausted(request.allocations);
    reply.is_granted = reply.exhausted == kNone;
    if (reply.is_granted)
      add({origin, request.attempt, request.job, request.name, until, request.allocations}, now);
  }
  for (const Allocation& allocation : request.allocations) {
    if (accounts_.contains(allocation.resource))
      reply.readings.push_back(view_.reading(allocation.resource));
  }
  return reply;
}

void LeaseTable::end(AgentId origin, Attempt attempt, Time now) {
  const auto lease = find(origin, attempt);
  if (lease == leases_.end()) return;
  free_resources(*lease, now);
  leases_.erase(lease);
}

void LeaseTable::revoke(JobId job, Time now) {
  for (Lease& lease : leases_) {
    if (lease.job == job) free_resources(lease, now);
  }
}

// Only a large change is flooded at once. The next refresh publishes a small one.
void LeaseTable::observe(Resource resource, uint64_t used, Time now) {
  accounts_.at(resource).observed = used;
  const auto [less, more] = std::minmax({free(resource), view_.free()[resource]});
  if (more - less > cluster_.capacity()[resource] / 4) view_.publish(resource, free(resource), now);
}

void LeaseTable::expire(Time now) {
  if (now < next_expiry_) return;
  next_expiry_ = kNever;
  for (Lease& lease : leases_) {
    if (lease.until <= now) {
      free_resources(lease, now);
    } else {
      next_expiry_ = std::min(next_expiry_, lease.until);
    }
  }
  std::erase_if(leases_, [&](const Lease& lease) { return lease.until <= now; });
}

void LeaseTable::refresh(Time now, Outbox& out) {
  for (const auto& [resource, account] : accounts_) view_.publish(resource, free(resource), now);
  for (const Lease& lease : leases_) {
    out.emplace_back(lease.origin, LeaseCheck{lease.attempt, lease.allocations.empty()});
  }
}

}  // namespace weir::place
