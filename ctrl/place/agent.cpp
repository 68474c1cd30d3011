#include "ctrl/place/agent.hpp"

#include "ctrl/place/auction/central.hpp"

namespace weir::place {
namespace {

constexpr int kRefreshesUntilSilent = 4;
// By then no message of an auction is on its way, so none starts it afresh.
constexpr Duration kForgetAuction = std::chrono::seconds(30);
// A page of a listing has about this many jobs and hosts, so that it fits a datagram.
constexpr size_t kJobsInAPage = 8;
constexpr size_t kHostsInAPage = 64;

}  // namespace

Agent::Agent(const Cluster& cluster, AgentId self, const Pace& pace, uint64_t seed, Saved saved,
             Time now)
    : cluster_(cluster),
      self_(self),
      pace_(pace),
      board_(cluster, self, now),
      ledger_(cluster, self, board_, std::move(saved.leases), now),
      desk_(cluster, self, board_, pace, seed, std::move(saved.jobs), now),
      next_refresh_(now) {}

void Agent::receive(AgentId from, const Message& message, Time now) {
  if (const auto* bids = std::get_if<Bids>(&message)) {
    hear_bids(from, *bids);
  } else if (const auto* readings = std::get_if<Readings>(&message)) {
    board_.hear(readings->items, now);
  } else if (const auto* ask = std::get_if<Ask>(&message)) {
    out_.push_back({from, ledger_.answer(from, *ask, now)});
  } else if (const auto* answer = std::get_if<Answer>(&message)) {
    desk_.hear(from, *answer, now, out_);
  } else if (const auto* check = std::get_if<Check>(&message)) {
    desk_.hear(from, *check, now, out_);
  } else if (const auto* end = std::get_if<End>(&message)) {
    ledger_.end(from, end->attempt, now);
  }
}

std::list<Auction>::iterator Agent::auction_of(AgentId origin) {
  return std::ranges::find(auctions_, origin, [](auto& auction) { return auction.bids().origin; });
}

void Agent::hear_bids(AgentId from, const Bids& heard) {
  auto auction = auction_of(heard.origin);
  if (auction == auctions_.end() || auction->bids().attempt < heard.attempt) {
    if (heard.origin == self_) return;  // It is from before a restart.
    if (auction != auctions_.end()) auctions_.erase(auction);
    auction =
        auctions_.emplace(auctions_.begin(), cluster_, board_.free(), self_, heard, pace_.round);
  }
  if (auction->bids().attempt == heard.attempt) auction->hear(from, heard);
}

// Its list has had the time to reach the farthest agent, and a better one to come back, even with
// one repeat. To close too early gives a worse placement or none, but never a wrong one.
Time Agent::closing_time() const {
  return own_->last_change() + pace_.round * (2 * cluster_.diameter() + 4);
}

void Agent::run_own_auctions(Time now) {
  if (own_ != nullptr && now >= closing_time()) {
    desk_.close_auction(std::exchange(own_, nullptr)->shares(), now, out_);
  }
  while (const std::optional<Bids> call = desk_.open_auction(now)) {
    if (call->demand.policy == Policy::kCentral) {
      desk_.close_auction(choose_centrally(cluster_, board_.free(), call->demand), now, out_);
      continue;
    }
    if (const auto last = auction_of(self_); last != auctions_.end()) auctions_.erase(last);
    auctions_.emplace_front(cluster_, board_.free(), self_, *call, pace_.round).flush(now, out_);
    own_ = &auctions_.front();
  }
}

bool Agent::flush(Time now, Outbox& out) {
  ledger_.expire(now);
  for (Auction& auction : auctions_) auction.flush(now, out_);
  if (now >= next_refresh_) {
    next_refresh_ = now + pace_.refresh;
    ledger_.refresh(now, out_);
    board_.expire(now - kRefreshesUntilSilent * pace_.refresh);
    auctions_.remove_if([&](const Auction& auction) {
      return &auction != own_ && now - auction.last_change() > kForgetAuction;
    });
  }
  run_own_auctions(now);
  desk_.flush(now, out_);
  // Readings go first, so that bids in the next auction know of the last one's leases.
  board_.flush(out);
  std::ranges::move(out_, std::back_inserter(out));
  out_.clear();
  const bool leases_changed = ledger_.take_change();
  return desk_.take_change() || leases_changed;
}

Time Agent::deadline() const {
  Time next = std::min({next_refresh_, ledger_.deadline(), desk_.deadline()});
  if (own_ != nullptr) next = std::min(next, closing_time());
  for (const Auction& auction : auctions_) next = std::min(next, auction.deadline());
  return next;
}

Saved Agent::saved() const {
  Saved state{.leases = ledger_.leases()};
  for (const auto& [id, job] : desk_.jobs()) state.jobs.push_back(job);
  return state;
}

Jobs Agent::serve(const Message& request, Time now) {
  desk_.flush(now, out_);  // No answer may show a job whose term is over.
  JobId id = 0;
  if (const auto* order = std::get_if<Submit>(&request)) {
    id = order->job;
    desk_.submit(*order, now);
  } else if (const auto* renewal = std::get_if<Renew>(&request)) {
    id = renewal->job;
    desk_.renew(*renewal, now);
  } else if (const auto* release = std::get_if<Release>(&request)) {
    id = release->job;
    desk_.release(id, "it was released", now, out_);
    ledger_.revoke(id, now);
  } else {
    const auto* listing = std::get_if<List>(&request);
    return listing != nullptr ? list(*listing, now) : Jobs{};
  }
  return {{desk_.view(id, now)}};
}

Jobs Agent::list(const List& request, Time now) const {
  const auto is_wanted = [&](JobId id, const std::string& name) {
    return id > request.after && (request.name.empty() || request.name == name);
  };
  std::map<JobId, const Lease*> found;  // Null for its own.
  for (const auto& [id, job] : desk_.jobs()) {
    if (is_wanted(id, job.order.name)) found.emplace(id, nullptr);
  }
  for (const Lease& lease : ledger_.leases()) {
    if (is_wanted(lease.job, lease.name) && !lease.claims.empty()) found.emplace(lease.job, &lease);
  }
  Jobs page;
  size_t hosts = 0;
  for (const auto& [id, lease] : found) {
    page.has_more = page.items.size() >= kJobsInAPage || hosts >= kHostsInAPage;
    if (page.has_more) break;
    page.items.push_back(lease == nullptr
                             ? desk_.view(id, now)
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
