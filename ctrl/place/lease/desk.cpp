// The queue and its auctions. desk_leases.cpp has the rest.
#include "ctrl/place/lease/desk.hpp"

#include "ctrl/place/lease/reservation.hpp"
#include "ctrl/plan/model/problem.hpp"
#include "dataplane/base/text.hpp"

namespace weir::place {
namespace {

// A pass over the queue ends after this many auctions have failed.
constexpr uint32_t kFailuresInASweep = 8;
// Longer than a signed request stays valid, so that no repeat brings an ended job back.
constexpr Duration kRememberEnded = std::chrono::minutes(5);
constexpr size_t kMostNamed = 4;

}  // namespace

Desk::Desk(const Cluster& cluster, AgentId self, Board& board, const Pace& pace, uint64_t seed,
           std::vector<Job> saved, Time now)
    : cluster_(cluster), self_(self), board_(board), pace_(pace), random_{seed, self} {
  std::ranges::stable_sort(saved, {}, &Job::submitted);
  for (Job& job : saved) {
    if (job.is_placed) {
      attempts_[job.attempt] = job.order.job;
      last_number_ = std::max(last_number_, job.attempt);
      next_expiry_ = std::min(next_expiry_, job.until);
    } else {
      job = {.order = job.order, .submitted = job.submitted};
      queue_.push_back(job.order.job);
      next_sweep_ = now + pace.retry;
    }
    jobs_.emplace(job.order.job, job);
  }
}

// They follow the clock, so they go on rising after a restart.
uint64_t Desk::next_number(Time now) {
  return last_number_ = std::max<uint64_t>(last_number_ + 1, now.time_since_epoch().count());
}

JobView Desk::view(JobId id, Time now) const {
  JobView view{.id = id, .origin = self_, .state = JobView::State::kEnded};
  const auto found = jobs_.find(id);
  if (found == jobs_.end()) {
    view.reason = ended_.contains(id) ? ended_.at(id).reason : "the agent does not know it";
    return view;
  }
  const Job& job = found->second;
  view.name = job.order.name;
  view.state = job.is_placed ? JobView::State::kPlaced : JobView::State::kQueued;
  view.demand = job.order.demand;
  view.reason = job.reason;
  view.renewal = job.renewal_over;
  if (job.is_placed) {
    view.placement = job.placement;
    view.left = std::max(job.until - now, Duration{});
  }
  return view;
}

void Desk::submit(const Submit& order, Time now) {
  std::erase_if(ended_, [&](const auto& entry) { return now - entry.second.at > kRememberEnded; });
  if (jobs_.contains(order.job) || ended_.contains(order.job)) return;
  try {
    check_possible(cluster_, order.demand);
    if (jobs_.size() >= kMaxJobs)
      throw Error(fmt::format("the agent has {} jobs already", kMaxJobs));
    if (std::ranges::any_of(jobs_,
                            [&](auto& job) { return job.second.order.name == order.name; })) {
      throw Error("the agent has another job of that name");
    }
  } catch (const Error& error) {
    ended_[order.job] = {now, error.what()};
    events_.push_back({Event::Kind::kEnded, order.job, order.name, error.what()});
    return;
  }
  jobs_[order.job] = {.order = order, .submitted = now};
  queue_.push_back(order.job);
  turns_.push_back({order.job, true});
  has_changed_ = true;
}

void Desk::release(JobId id, const std::string& reason, Time now, Outbox& out) {
  const auto found = jobs_.find(id);
  if (found == jobs_.end()) return;
  events_.push_back({Event::Kind::kEnded, id, found->second.order.name, reason});
  abandon(found->second, out);
  jobs_.erase(found);
  std::erase(queue_, id);
  ended_[id] = {now, reason};
  next_sweep_ = std::min(next_sweep_, now + time_to_spread());
  has_changed_ = true;
}

void Desk::start_sweep(Time now) {
  next_sweep_ = queue_.empty() ? kNever : now + pace_.retry;
  failures_in_sweep_ = 0;
  for (const JobId id : queue_) turns_.push_back({id, false});
}

std::string Desk::with_silent_owners(std::string reason) const {
  const std::vector<AgentId> silent = board_.silent_owners();
  for (size_t i = 0; i < std::min(silent.size(), kMostNamed); ++i) {
    reason += (i == 0 ? "; silent agents: " : ", ") + cluster_.name(silent[i]);
  }
  if (silent.size() > kMostNamed) reason += fmt::format(" and {} more", silent.size() - kMostNamed);
  return reason;
}

std::optional<Bids> Desk::open_auction(Time now) {
  if (current_ || is_auctioning_) return std::nullopt;
  if (turns_.empty() && now >= next_sweep_) start_sweep(now);
  while (!turns_.empty()) {
    const Turn turn = turns_.front();
    turns_.pop_front();
    const auto found = jobs_.find(turn.job);
    if (found == jobs_.end() || found->second.is_placed) continue;
    Job& job = found->second;
    next_sweep_ = std::min(next_sweep_, now + pace_.retry);
    if (!turn.is_first && failures_in_sweep_ >= kFailuresInASweep) {
      if (job.reason.empty()) job.reason = "older jobs wait before it";
    } else if (std::string lack = lack_of_room(cluster_, job.order.demand, board_.free());
               !lack.empty()) {
      job.reason = with_silent_owners(std::move(lack));
    } else {
      current_ = turn.job;
      is_auctioning_ = true;
      return Bids{self_, next_number(now), job.order.demand};
    }
  }
  return std::nullopt;
}

void Desk::close_auction(std::vector<Share> shares, Time now, Outbox& out) {
  is_auctioning_ = false;
  if (!current_) return;  // It was released meanwhile.
  Job& job = jobs_.at(*current_);
  const Demand& demand = job.order.demand;
  uint32_t won = 0;
  for (const Share& share : shares) won += share.slots;
  if (won != demand.slots) {
    const std::string lack = fmt::format("hosts bid for {} of its {} workers", won, demand.slots);
    fail(job, with_silent_owners(lack), now, out);
    return;
  }
  Reservation wanted = reserve(cluster_, board_.free(), demand, std::move(shares));
  const uint64_t least_bps = std::max(demand.min_rate_bps, std::min<uint64_t>(demand.rate_bps, 1));
  if (wanted.placement.rate_bps < least_bps) {
    const std::string lack =
        wanted.bottleneck == kNone
            ? "no path joins the hosts that won it"
            : fmt::format("{} leaves it {}, and it needs {}", cluster_.describe(wanted.bottleneck),
                          plan::rate_text(static_cast<double>(wanted.placement.rate_bps)),
                          plan::rate_text(static_cast<double>(least_bps)));
    fail(job, with_silent_owners(lack), now, out);
    return;
  }
  job.attempt = next_number(now);
  job.placement = std::move(wanted.placement);
  job.claims = std::move(wanted.claims);
  attempts_[job.attempt] = job.order.job;
  ask(job, Stage::kHold, pace_.hold, now);
}

void Desk::fail(Job& job, std::string reason, Time now, Outbox& out) {
  // It has lost a race, if it got as far as leases. The rival may have lost too, so both draw lots.
  if (job.attempt != 0) {
    const Duration pause = time_to_spread() * (1 + random_.below(8));
    next_sweep_ = std::min(next_sweep_, now + pause);
  }
  abandon(job, out);
  ++job.failures;
  ++failures_in_sweep_;
  job.reason = std::move(reason);
  events_.push_back({Event::Kind::kFailed, job.order.job, job.order.name, job.reason});
}

Time Desk::deadline() const {
  Time next = next_expiry_;
  if (!current_ && !is_auctioning_) next = turns_.empty() ? std::min(next, next_sweep_) : Time{};
  for (const auto& [id, request] : requests_) next = std::min(next, request.canvass.deadline());
  return next;
}

}  // namespace weir::place
