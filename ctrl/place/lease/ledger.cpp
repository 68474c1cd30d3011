#include "ctrl/place/lease/ledger.hpp"

namespace weir::place {
namespace {

// An owner's clock may run faster than the origin's, by up to one part in this many.
constexpr int kDrift = 1000;

}  // namespace

Ledger::Ledger(const Cluster& cluster, AgentId self, Board& board, std::vector<Lease> saved,
               Time now)
    : cluster_(cluster), board_(board) {
  for (const Resource resource : cluster.owned_by(self)) accounts_[resource] = {};
  for (Lease& lease : saved) add(std::move(lease), now);
}

std::vector<Lease>::iterator Ledger::find(AgentId origin, Attempt attempt) {
  return std::ranges::find_if(leases_, [&](const Lease& lease) {
    return lease.origin == origin && lease.attempt == attempt;
  });
}

uint64_t Ledger::free(Resource resource) const {
  const Account& account = accounts_.at(resource);
  const uint64_t capacity = cluster_.capacity()[resource];
  return capacity - std::min(capacity, std::max(account.leased, account.observed));
}

Resource Ledger::first_lacking(const std::vector<Claim>& claims) const {
  std::map<Resource, uint64_t> taken;
  for (const auto& [resource, amount] : claims) {
    if (!accounts_.contains(resource) || amount > free(resource) - taken[resource]) return resource;
    taken[resource] += amount;
  }
  return kNone;
}

void Ledger::add(Lease lease, Time now) {
  for (const auto& [resource, amount] : lease.claims) {
    accounts_.at(resource).leased += amount;
    board_.publish(resource, free(resource), now);
  }
  next_expiry_ = std::min(next_expiry_, lease.until);
  leases_.push_back(std::move(lease));
  has_changed_ = true;
}

void Ledger::give_back(Lease& lease, Time now) {
  for (const auto& [resource, amount] : std::exchange(lease.claims, {})) {
    accounts_.at(resource).leased -= amount;
    board_.publish(resource, free(resource), now);
  }
  has_changed_ = true;
}

Answer Ledger::answer(AgentId origin, const Ask& ask, Time now) {
  expire(now);
  Answer answer{.attempt = ask.attempt, .step = ask.step};
  const Time until = now + ask.term + ask.term / kDrift;
  if (const auto lease = find(origin, ask.attempt); lease != leases_.end()) {
    answer.is_granted = !lease->claims.empty();
    lease->until = std::max(lease->until, until);
    has_changed_ = true;
  } else if (!ask.claims.empty()) {
    answer.lacking = first_lacking(ask.claims);
    answer.is_granted = answer.lacking == kNone;
    if (answer.is_granted) add({origin, ask.attempt, ask.job, ask.name, until, ask.claims}, now);
  }
  for (const Claim& claim : ask.claims) {
    if (accounts_.contains(claim.resource))
      answer.readings.push_back(board_.reading(claim.resource));
  }
  return answer;
}

void Ledger::end(AgentId origin, Attempt attempt, Time now) {
  const auto lease = find(origin, attempt);
  if (lease == leases_.end()) return;
  give_back(*lease, now);
  leases_.erase(lease);
}

void Ledger::revoke(JobId job, Time now) {
  for (Lease& lease : leases_) {
    if (lease.job == job) give_back(lease, now);
  }
}

// The next refresh publishes it. Only a great change is worth a flood of its own.
void Ledger::observe(Resource resource, uint64_t used, Time now) {
  accounts_.at(resource).observed = used;
  const auto [less, more] = std::minmax({free(resource), board_.free()[resource]});
  if (more - less > cluster_.capacity()[resource] / 4)
    board_.publish(resource, free(resource), now);
}

void Ledger::expire(Time now) {
  if (now < next_expiry_) return;
  next_expiry_ = kNever;
  for (Lease& lease : leases_) {
    if (lease.until <= now) {
      give_back(lease, now);
    } else {
      next_expiry_ = std::min(next_expiry_, lease.until);
    }
  }
  std::erase_if(leases_, [&](const Lease& lease) { return lease.until <= now; });
}

void Ledger::refresh(Time now, Outbox& out) {
  for (const auto& [resource, account] : accounts_) board_.publish(resource, free(resource), now);
  for (const Lease& lease : leases_) {
    out.push_back({lease.origin, Check{lease.attempt, lease.claims.empty()}});
  }
}

}  // namespace weir::place
