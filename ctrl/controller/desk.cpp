#include "ctrl/controller/desk.hpp"

#include <algorithm>

#include "ctrl/jobs/job.hpp"
#include "dataplane/base/text.hpp"

namespace weir::controller {
namespace {

using State = JobStatus::State;
using wire::Cause;

constexpr Duration kSilence = 4 * wire::kHeartbeatInterval;
constexpr size_t kPlansServed = 4;

std::optional<wire::Abort> parse_abort(wire::Bytes datagram) {
  const auto abort = wire::parse<wire::Abort>(datagram);
  return abort && abort->cause != Cause::kNone && abort->cause <= Cause::kAborted ? abort
                                                                                  : std::nullopt;
}

}  // namespace

void Desk::receive(const wire::Path& path, wire::Bytes datagram, Time now) {
  if (datagram.size() < sizeof(wire::Echo)) return;
  // Every control message has its nonce in the same place.
  const auto common = wire::load<wire::Echo>(datagram.data());
  if (common.preamble.magic != wire::kMagic || !wire::is_control(common.preamble.type)) return;

  const std::lock_guard lock(mutex_);
  if (!wire::is_served(common.preamble.version)) {
    if (const auto refusal = jobs::answer_wrong_version(datagram))
      send(path, wire::kVersion, *refusal);
  } else if (const auto seat = seats_.find(common.nonce); seat != seats_.end()) {
    const auto [entry, rank] = seat->second;
    rank->path = path;
    rank->heard_at = now;
    answer(*entry, *rank, datagram, now);
  } else {
    answer_stranger(path, datagram, now);
  }
}

// It may be a rank of a job whose trees have not been found yet, so nothing here ends a job.
void Desk::answer_stranger(const wire::Path& path, wire::Bytes datagram, Time now) {
  if (const auto join = wire::parse<wire::Join>(datagram)) {
    lobby_.on_join(path, *join, now);
  } else if (const auto abort = parse_abort(datagram)) {
    lobby_.on_abort(*abort, now);
    send(path, abort->preamble.version, wire::Status{.may_leave = 1, .nonce = abort->nonce});
  } else if (const auto beat = wire::parse<wire::Heartbeat>(datagram); beat && beat->leaving != 0) {
    send(path, beat->preamble.version, wire::Status{.may_leave = 1, .nonce = beat->nonce});
  } else if (auto echo = wire::parse<wire::Echo>(datagram)) {
    echo->preamble.type = wire::Type::kEchoReply;
    echo->mtu = static_cast<uint16_t>(config::kMaxMtu);
    echo->lanes = 1;
    std::vector<std::byte> reply(datagram.size());
    wire::store(reply.data(), *echo);
    outlets_.send(path, reply);
  }
}

void Desk::answer(Entry& entry, Rank& rank, wire::Bytes datagram, Time now) {
  if (const auto beat = wire::parse<wire::Heartbeat>(datagram)) {
    on_heartbeat(entry, rank, *beat, now);
  } else if (wire::parse<wire::Join>(datagram)) {
    answer_join(entry, rank);
  } else if (const auto abort = parse_abort(datagram)) {
    rank.has_left = true;
    if (!entry.status.is_over()) fail(entry, jobs::passed_on(*abort, rank.number), now);
    send(rank.path, rank.version, wire::Status{.may_leave = 1, .nonce = rank.nonce});
  } else if (datagram.size() >= sizeof(wire::PlanPage)) {
    const auto request = wire::load<wire::PlanPage>(datagram.data());
    if (request.preamble.type == wire::Type::kPlanRequest) send_page(entry, rank, request);
  }
}

void Desk::answer_join(const Entry& entry, const Rank& rank) {
  const Job& job = *entry.status.job;
  if (entry.status.state == State::kFailed) {
    send(rank.path, rank.version, wire::abort_for(rank.nonce, entry.failure));
  } else if (entry.status.state == State::kWaiting) {
    send(rank.path, rank.version, wire::Pending{.nonce = rank.nonce, .challenge = entry.status.id});
  } else {
    send(rank.path, rank.version,
         wire::Admit{.nonce = rank.nonce,
                     .params = job.params,
                     .lease_ms = jobs::in_ms(kLease),
                     .is_from_controller = true});
  }
}

void Desk::on_heartbeat(Entry& entry, Rank& rank, const wire::Heartbeat& beat, Time now) {
  if (entry.status.state == State::kFailed)
    return send(rank.path, rank.version, wire::abort_for(rank.nonce, entry.failure));
  // Heartbeats may overtake each other.
  if (beat.plan >= rank.plan) {
    if (rank.lost_trees == 0 || beat.plan != rank.plan) rank.lost_since = now;
    if (beat.lost_trees > rank.lost_trees) outlets_.wake_director();
    rank.plan = beat.plan;
    rank.lost_trees = beat.lost_trees;
  }
  const bool is_leaving = beat.leaving != 0;
  send(rank.path, rank.version,
       wire::Status{.may_leave = is_leaving, .nonce = rank.nonce, .plan = entry.offered()});
  rank.has_left |= is_leaving;
  if (!is_leaving || entry.status.is_over() || !std::ranges::all_of(entry.ranks, &Rank::has_left))
    return;
  entry.status.state = State::kFinished;
  entry.status.since = now;
  entry.plans.clear();
  outlets_.log(fmt::format("job '{}' finished", entry.status.job->spec.name));
}

void Desk::send_page(const Entry& entry, const Rank& rank, const wire::PlanPage& request) {
  const auto plan = entry.plans.find(request.plan);
  if (plan == entry.plans.end()) return;
  std::vector<wire::PlanPage> pages =
      wire::to_pages(plan->second->plan_for(rank.number), rank.version);
  if (request.page >= pages.size()) return;
  wire::PlanPage& page = pages[request.page];
  page.nonce = rank.nonce;
  page.plan = request.plan;
  send(rank.path, rank.version, page);
}

void Desk::offer(uint32_t id, std::shared_ptr<const Deployment> deployment, Time now) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  if (found == entries_.end() || found->second.status.is_over()) return;
  Entry& entry = found->second;
  const bool was_waiting = entry.status.state == State::kWaiting;
  if (was_waiting) entry.status = {id, deployment->job, State::kRunning, now};
  const uint32_t version = deployment->version;
  entry.plans[version] = std::move(deployment);
  if (entry.plans.size() > kPlansServed) entry.plans.erase(entry.plans.begin());
  for (Rank& rank : entry.ranks) {
    rank.version = entry.status.job->params.version;
    if (was_waiting) answer_join(entry, rank);
    send(rank.path, rank.version, wire::Status{.nonce = rank.nonce, .plan = entry.offered()});
  }
}

bool Desk::end(uint32_t id, const wire::Failure& failure, Time now) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  if (found == entries_.end()) return lobby_.refuse(id, failure, now);
  if (found->second.status.is_over()) return false;
  fail(found->second, failure, now);
  return true;
}

void Desk::fail(Entry& entry, const wire::Failure& failure, Time now) {
  const bool ran = entry.status.state == State::kRunning;
  outlets_.log(fmt::format("job '{}{}{}", entry.status.job->spec.name,
                           ran ? "' failed: " : "' was refused: ", failure.reason));
  entry.failure = {failure.cause, failure.reason};
  entry.status.state = State::kFailed;
  entry.status.since = now;
  entry.status.failure = failure.reason;
  entry.plans.clear();
  for (const Rank& rank : entry.ranks) {
    if (!rank.has_left) send(rank.path, rank.version, wire::abort_for(rank.nonce, entry.failure));
  }
}

void Desk::expire(Time now) {
  const std::lock_guard lock(mutex_);
  lobby_.expire(now);
  for (auto next = entries_.begin(); next != entries_.end();) {
    const JobStatus& status = (next++)->second.status;
    if (status.is_over() && now - status.since >= kLease) forget(status.id);
  }
}

void Desk::forget(uint32_t id) {
  const Entry& entry = entries_.at(id);
  for (const Rank& rank : entry.ranks) {
    const auto seat = seats_.find(rank.nonce);
    if (seat != seats_.end() && seat->second.first == &entry) seats_.erase(seat);
  }
  entries_.erase(id);
}

JobStatus Desk::Entry::summary(Time now) const {
  JobStatus all = status;
  all.has_all_ranks = all.is_deserted = true;
  all.oldest_plan = UINT32_MAX;
  for (const Rank& rank : ranks) {
    const Duration silence = now - rank.heard_at;
    const bool is_here = !rank.has_left && silence < kSilence;
    all.has_all_ranks &= is_here;
    all.is_deserted &= !is_here;
    if (rank.has_left) continue;
    all.oldest_plan = std::min(all.oldest_plan, rank.plan);
    all.newest_plan = std::max(all.newest_plan, rank.plan);
    if (silence > all.longest_silence) {
      all.longest_silence = silence;
      all.quietest_rank = rank.number;
    }
    if (rank.plan != offered() || rank.lost_trees == 0) continue;
    all.lost_trees = std::max(all.lost_trees, rank.lost_trees);
    all.lost_for = std::max(all.lost_for, now - rank.lost_since);
  }
  all.oldest_plan = std::min(all.oldest_plan, all.newest_plan);
  return all;
}

std::vector<JobStatus> Desk::jobs(Time now) const {
  const std::lock_guard lock(mutex_);
  std::vector<JobStatus> all;
  for (const auto& [id, entry] : entries_) all.push_back(entry.summary(now));
  return all;
}

std::vector<jobs::JobView> Desk::forming(Time now) const {
  const std::lock_guard lock(mutex_);
  return lobby_.jobs(now);
}

}  // namespace weir::controller
