#include "ctrl/place/agent.hpp"

#include "ctrl/place/auction/central.hpp"

namespace weir::place {
namespace {

constexpr int kRefreshesUntilSilent = 4;
// After this long no message of an auction is in flight, so none can restart it.
constexpr Duration kForgetAuction = std::chrono::seconds(30);
// A page of a listing has about this many jobs and hosts, so that it fits a datagram.
constexpr size_t kJobsInAPage = 8;
constexpr size_t kHostsInAPage = 64;

}  // namespace

Agent::Agent(const Cluster& cluster, AgentId self, const Timing& timing, uint64_t seed, Saved saved,
             Time now)
    : cluster_(cluster),
      self_(self),
      timing_(timing),
      view_(cluster, self, now),
      lease_table_(cluster, self, view_, std::move(saved.leases), now),
      origin_(cluster, self, view_, out_, timing, seed, std::move(saved.jobs), now),
      next_refresh_(now) {}

void Agent::receive(AgentId from, const Message& message, Time now) {
  if (const auto* bids = std::get_if<Bids>(&message)) {
    receive_bids(from, *bids);
  } else if (const auto* readings = std::get_if<Readings>(&message)) {
    view_.receive(readings->items, now);
  } else if (const auto* request = std::get_if<LeaseRequest>(&message)) {
    out_.emplace_back(from, lease_table_.serve(from, *request, now));
  } else if (const auto* reply = std::get_if<LeaseReply>(&message)) {
    origin_.receive(from, *reply, now);
  } else if (const auto* check = std::get_if<LeaseCheck>(&message)) {
    origin_.receive(from, *check, now);
  } else if (const auto* end = std::get_if<LeaseEnd>(&message)) {
    lease_table_.end(from, end->attempt, now);
  }
}

std::list<Auction>::iterator Agent::auction_of(AgentId origin) {
  return std::ranges::find(auctions_, origin, [](auto& auction) { return auction.bids().origin; });
}

void Agent::receive_bids(AgentId from, const Bids& received) {
  auto auction = auction_of(received.origin);
  if (auction == auctions_.end() || auction->bids().attempt < received.attempt) {
    if (received.origin == self_) return;  // Our own auction, from before a restart.
    if (auction != auctions_.end()) auctions_.erase(auction);
    auction = auctions_.emplace(auctions_.begin(), cluster_, view_.free(), self_, received,
                                timing_.round);
  }
  if (auction->bids().attempt == received.attempt) auction->receive(from, received);
}

// Waits until the list can have reached the farthest agent and a better one come back, even with
// one repeat. Closing too early gives a worse placement or none, but never a wrong one.
Time Agent::closing_time() const {
  return own_->last_change() + timing_.round * (2 * cluster_.diameter() + 4);
}

void Agent::run_own_auctions(Time now) {
  if (own_ != nullptr && now >= closing_time()) {
    origin_.close_auction(std::exchange(own_, nullptr)->shares(), now);
  }
  while (const std::optional<Bids> announcement = origin_.open_auction(now)) {
    if (announcement->demand.policy == Policy::kCentral) {
      origin_.close_auction(choose_centrally(cluster_, view_.free(), announcement->demand), now);
      continue;
    }
    if (const auto last = auction_of(self_); last != auctions_.end()) auctions_.erase(last);
    auctions_.emplace_front(cluster_, view_.free(), self_, *announcement, timing_.round)
        .flush(now, out_);
    own_ = &auctions_.front();
  }
}

bool Agent::flush(Time now, Outbox& out) {
  lease_table_.expire(now);
  for (Auction& auction : auctions_) auction.flush(now, out_);
  if (now >= next_refresh_) {
    next_refresh_ = now + timing_.refresh;
    lease_table_.refresh(now, out_);
    view_.expire(now - kRefreshesUntilSilent * timing_.refresh);
    auctions_.remove_if([&](const Auction& auction) {
      return &auction != own_ && now - auction.last_change() > kForgetAuction;
    });
  }
  run_own_auctions(now);
  origin_.flush(now);
  // Readings go first, so that bids in the next auction know of the last one's leases.
  view_.flush(out);
  std::ranges::move(out_, std::back_inserter(out));
  out_.clear();
  const bool leases_changed = lease_table_.take_change();
  return origin_.take_change() || leases_changed;
}

Time Agent::deadline() const {
  Time next = std::min({next_refresh_, lease_table_.deadline(), origin_.deadline()});
  if (own_ != nullptr) next = std::min(next, closing_time());
  for (const Auction& auction : auctions_) next = std::min(next, auction.deadline());
  return next;
}

Saved Agent::saved() const {
  Saved state{.leases = lease_table_.leases()};
  for (const auto& [id, job] : origin_.jobs()) state.jobs.push_back(job);
  return state;
}

Jobs Agent::serve(const Message& request, Time now) {
  origin_.flush(now);  // No answer may show a job whose term is over.
  JobId id = 0;
  if (const auto* spec = std::get_if<Submit>(&request)) {
    id = spec->job;
    origin_.submit(*spec, now);
  } else if (const auto* renewal = std::get_if<Renew>(&request)) {
    id = renewal->job;
    origin_.renew(*renewal, now);
  } else if (const auto* release = std::get_if<Release>(&request)) {
    id = release->job;
    origin_.release(id, "it was released", now);
    lease_table_.revoke(id, now);
  } else {
    const auto* listing = std::get_if<List>(&request);
    return listing != nullptr ? list(*listing, now) : Jobs{};
  }
  return {{origin_.describe(id, now)}};
}

Jobs Agent::list(const List& request, Time now) const {
  const auto is_wanted = [&](JobId id, const std::string& name) {
    return id > request.after && (request.name.empty() || request.name == name);
  };
  std::map<JobId, const Lease*> found;  // Null for a job that was submitted here.
  for (const auto& [id, job] : origin_.jobs()) {
    if (is_wanted(id, job.spec.name)) found.emplace(id, nullptr);
  }
  for (const Lease& lease : lease_table_.leases()) {
    if (is_wanted(lease.job, lease.name) && !lease.allocations.empty())
      found.emplace(lease.job, &lease);
  }
  Jobs page;
  size_t hosts = 0;
  for (const auto& [id, lease] : found) {
    page.has_more = page.items.size() >= kJobsInAPage || hosts >= kHostsInAPage;
    if (page.has_more) break;
    page.items.push_back(lease == nullptr
                             ? origin_.describe(id, now)
                             : JobView{.id = id,
                                       .name = lease->name,
                                       .origin = lease->origin,
                                       .state = JobView::State::kLeased,
                                       .left = std::max(lease->until - now, Duration{})});
    hosts += page.items.back().placement.shares.size();
  }
  return page;
}

}  // namespace weir::place
