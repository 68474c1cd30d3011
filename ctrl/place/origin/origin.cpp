#include "ctrl/place/origin/origin.hpp"

#include "ctrl/place/lease/reservation.hpp"
#include "dataplane/base/text.hpp"

namespace weir::place {
namespace {

// Longer than a signed request stays valid, so that a late repeat cannot bring an ended job back.
constexpr Duration kRememberEnded = std::chrono::minutes(5);
constexpr size_t kMaxNamed = 4;

}  // namespace

Origin::Origin(const Cluster& cluster, AgentId self, ResourceView& view, Outbox& out,
               const Timing& timing, uint64_t seed, std::vector<SubmittedJob> saved, Time now)
    : cluster_(cluster),
      self_(self),
      view_(view),
      out_(out),
      timing_(timing),
      random_{seed, self},
      leases_(cluster, timing) {
  std::ranges::stable_sort(saved, {}, &SubmittedJob::submitted);
  for (SubmittedJob& job : saved) {
    if (job.is_placed) {
      leases_.restore(job);
      last_attempt_ = std::max(last_attempt_, job.attempt);
      next_expiry_ = std::min(next_expiry_, job.until);
    } else {
      job = {.spec = job.spec, .submitted = job.submitted};
      queue_.add(job.spec.job, false);
      queue_.sweep_by(now + timing.retry);
    }
    jobs_.emplace(job.spec.job, job);
  }
}

JobView Origin::describe(JobId id, Time now) const {
  JobView view{.id = id, .origin = self_, .state = JobView::State::kEnded};
  if (!jobs_.contains(id)) {
    view.reason = ended_.contains(id) ? ended_.at(id).reason : "the agent does not know it";
    return view;
  }
  const SubmittedJob& job = jobs_.at(id);
  view.name = job.spec.name;
  view.state = job.is_placed ? JobView::State::kPlaced : JobView::State::kQueued;
  view.demand = job.spec.demand;
  view.reason = job.reason;
  view.renewal = job.renewal_over;
  if (job.is_placed) {
    view.placement = job.placement;
    view.left = std::max(job.until - now, Duration{});
  }
  return view;
}

void Origin::submit(const Submit& spec, Time now) {
  std::erase_if(ended_, [&](const auto& entry) { return now - entry.second.at > kRememberEnded; });
  if (jobs_.contains(spec.job) || ended_.contains(spec.job)) return;
  try {
    check_possible(cluster_, spec.demand);
    if (jobs_.size() >= kMaxJobs) {
      throw Error(fmt::format("the agent has {} jobs already", kMaxJobs));
    }
    if (std::ranges::any_of(jobs_, [&](auto& job) { return job.second.spec.name == spec.name; })) {
      throw Error("the agent has another job of that name");
    }
  } catch (const Error& error) {
    ended_[spec.job] = {now, error.what()};
    events_.push_back({Event::Kind::kEnded, spec.job, spec.name, error.what()});
    return;
  }
  jobs_[spec.job] = {.spec = spec, .submitted = now};
  queue_.add(spec.job, true);
  has_changed_ = true;
}

void Origin::renew(const Renew& request, Time now) {
  if (!jobs_.contains(request.job) || leases_.is_pending(request.job)) return;
  SubmittedJob& job = jobs_.at(request.job);
  if (!job.is_placed || job.renewal_begun == request.renewal) return;
  job.renewal_begun = request.renewal;
  leases_.extend(job, request.term, now);
}

void Origin::release(JobId id, const std::string& reason, Time now) {
  auto entry = jobs_.extract(id);
  if (!entry) return;
  events_.push_back({Event::Kind::kEnded, id, entry.mapped().spec.name, reason});
  end_attempt(entry.mapped());
  ended_[id] = {now, reason};
  queue_.remove(id);
  queue_.sweep_by(now + time_to_spread());
  has_changed_ = true;
}

std::string Origin::with_silent_owners(std::string reason) const {
  const std::vector<AgentId> silent = view_.silent_owners();
  for (size_t i = 0; i < std::min(silent.size(), kMaxNamed); ++i) {
    reason += (i == 0 ? "; silent agents: " : ", ") + cluster_.name(silent[i]);
  }
  if (silent.size() > kMaxNamed) reason += fmt::format(" and {} more", silent.size() - kMaxNamed);
  return reason;
}

std::optional<Bids> Origin::open_auction(Time now) {
  if (current_ || is_auctioning_) return std::nullopt;
  queue_.sweep_if_due(now, timing_.retry);
  while (const std::optional<JobQueue::Turn> turn = queue_.next_turn()) {
    const auto found = jobs_.find(turn->job);
    if (found == jobs_.end() || found->second.is_placed) continue;
    SubmittedJob& job = found->second;
    queue_.sweep_by(now + timing_.retry);
    if (!turn->may_auction) {
      if (job.reason.empty()) job.reason = "older jobs wait before it";
    } else if (auto lack = lack_of_room(cluster_, job.spec.demand, view_.free()); !lack.empty()) {
      job.reason = with_silent_owners(std::move(lack));
    } else {
      current_ = turn->job;
      is_auctioning_ = true;
      return Bids{self_, advance_counter(last_attempt_, now), job.spec.demand};
    }
  }
  return std::nullopt;
}

void Origin::close_auction(std::vector<Share> shares, Time now) {
  is_auctioning_ = false;
  if (!current_) return;  // The job was released during its auction.
  SubmittedJob& job = jobs_.at(*current_);
  const Demand& demand = job.spec.demand;
  uint32_t won = 0;
  for (const Share& share : shares) won += share.slots;
  if (won != demand.slots) {
    const std::string lack = fmt::format("hosts bid for {} of its {} workers", won, demand.slots);
    fail(job, with_silent_owners(lack), now);
    return;
  }
  Reservation wanted = reserve(cluster_, view_.free(), demand, std::move(shares));
  const uint64_t least_bps = std::max(demand.min_rate_bps, std::min<uint64_t>(demand.rate_bps, 1));
  if (wanted.placement.rate_bps < least_bps) {
    const std::string lack =
        wanted.bottleneck == kNone
            ? "no path joins the hosts that won it"
            : fmt::format("{} leaves it {}, and it needs {}", cluster_.describe(wanted.bottleneck),
                          bps_text(wanted.placement.rate_bps), bps_text(least_bps));
    fail(job, with_silent_owners(lack), now);
    return;
  }
  job.attempt = advance_counter(last_attempt_, now);
  job.placement = std::move(wanted.placement);
  job.allocations = std::move(wanted.allocations);
  leases_.acquire(job, now);
}

void Origin::receive(AgentId owner, const LeaseReply& reply, Time now) {
  view_.receive(reply.readings, now);
  const std::optional<JobId> id = leases_.job_of(reply.attempt);
  if (!id || !leases_.awaits(*id, owner, reply)) return;
  SubmittedJob& job = jobs_.at(*id);
  if (reply.is_granted) {
    if (const auto until = leases_.count_grant(job, owner, now)) on_leased(job, *until);
    return;
  }
  const std::string gone = fmt::format("its lease at agent '{}' is gone", cluster_.name(owner));
  if (job.is_placed) {
    release(*id, gone, now);
  } else if (reply.exhausted == kNone) {
    fail(job, gone, now);
  } else {
    fail(job, "another job or other traffic took " + cluster_.describe(reply.exhausted), now);
  }
}

void Origin::receive(AgentId owner, const LeaseCheck& check, Time now) {
  if (const std::optional<JobId> id = leases_.job_of(check.attempt); !id) {
    out_.emplace_back(owner, LeaseEnd{check.attempt});
  } else if (check.is_revoked) {
    release(*id, "it was released", now);
  }
}

void Origin::on_leased(SubmittedJob& job, Time until) {
  job.until = std::max(job.until, until);
  next_expiry_ = std::min(next_expiry_, job.until);
  job.reason.clear();
  job.renewal_over = job.renewal_begun;
  has_changed_ = true;
  if (std::exchange(job.is_placed, true)) return;  // This was a renewal.
  current_.reset();
  queue_.remove(job.spec.job);
  events_.push_back({Event::Kind::kPlaced, job.spec.job, job.spec.name, ""});
}

void Origin::fail(SubmittedJob& job, std::string reason, Time now) {
  // A job that got as far as leases has lost a race. Back off for a random time, since its rival
  // may have lost too.
  if (job.attempt != 0) queue_.sweep_by(now + time_to_spread() * (1 + random_.below(8)));
  end_attempt(job);
  queue_.count_failure();
  job.reason = std::move(reason);
  events_.push_back({Event::Kind::kFailed, job.spec.job, job.spec.name, job.reason});
}

void Origin::end_attempt(SubmittedJob& job) {
  leases_.end(job, out_);
  job.attempt = 0;
  job.allocations.clear();
  if (current_ == job.spec.job) current_.reset();
}

void Origin::expire(Time now) {
  next_expiry_ = kNever;
  for (auto next = jobs_.begin(); next != jobs_.end();) {
    const auto& [id, job] = *next++;
    if (job.is_placed && job.until <= now) {
      release(id, "its term is over", now);
    } else if (job.is_placed) {
      next_expiry_ = std::min(next_expiry_, job.until);
    }
  }
}

void Origin::flush(Time now) {
  if (now >= next_expiry_) expire(now);
  for (const auto& [id, silent] : leases_.flush(now, out_)) {
    for (const auto& [owner, allocations] : silent) view_.mark_silent(owner);
    SubmittedJob& job = jobs_.at(id);
    job.reason = fmt::format("agent '{}' does not answer", cluster_.name(silent.begin()->first));
    job.renewal_over = job.renewal_begun;
    if (!job.is_placed) fail(job, job.reason, now);
  }
}

Time Origin::deadline() const {
  const bool is_busy = current_ || is_auctioning_;
  return std::min({next_expiry_, leases_.deadline(), is_busy ? kNever : queue_.deadline()});
}

}  // namespace weir::place
