#include "ctrl/jobs/registry.hpp"

#include <algorithm>
#include <utility>

#include "dataplane/wire/text.hpp"

namespace weir::jobs {
namespace {

using aggregate::Verdict;
using wire::Cause;

void add_traffic(const JobView& job, Totals& totals) {
  totals.bytes_in += job.bytes_in;
  totals.chunks_closed += job.chunks_closed;
  totals.results_resent += job.results_resent;
  totals.chunks_requested += job.chunks_requested;
}

JobView view_of(const JobName& name, const Gathering& gathering, Time now) {
  JobView view{.id = gathering.id(), .name = name.name, .tenant = name.tenant->name};
  for (const auto& [nonce, claim] : gathering.claims()) {
    view.world = std::max(view.world, claim.join.world);
    view.ranks.push_back(
        {.rank = claim.join.rank, .path = claim.path, .silent_for = now - claim.heard_at});
  }
  std::ranges::sort(view.ranks, {}, &RankView::rank);
  view.waiting_for = gathering.absent(view.world, now);
  return view;
}

// What the other ranks are told when this one gives up.
wire::Failure passed_on(const wire::Abort& abort, uint16_t rank) {
  if (abort.cause == Cause::kAborted) {
    return {Cause::kPeer, concat("rank ", rank, " aborted the job: ", abort.reason.str())};
  }
  // A job with several switches hears of one failure at each.
  constexpr std::string_view kCredit = " (reported by rank ";
  const std::string reason = abort.reason.str();
  if (reason.find(kCredit) != std::string::npos) return {abort.cause, reason};
  return {abort.cause, concat(reason, kCredit, rank, ")")};
}

}  // namespace

Registry::Registry(Policy policy, uint16_t lanes, aggregate::TreeTable& trees,
                   Environment& environment)
    : policy_(std::move(policy)), lanes_(lanes), trees_(trees), environment_(environment) {}

Registry::~Registry() {
  for (auto& [id, job] : jobs_) stop_tree(job);
}

Verdict Registry::receive(const wire::Path& path, uint16_t lane, wire::Bytes datagram, Time now) {
  if (datagram.size() < sizeof(wire::WrongVersion)) return Verdict::kMalformed;
  const auto preamble = wire::load<wire::Preamble>(datagram.data());
  if (preamble.version != wire::kVersion) {
    wire::WrongVersion answer;
    std::memcpy(answer.quoted.data(), datagram.data() + sizeof preamble, answer.quoted.size());
    if (preamble.type != wire::Type::kWrongVersion) send(path, answer);
    return Verdict::kWrongVersion;
  }
  if (const auto beat = wire::parse<wire::Heartbeat>(datagram)) {
    return on_heartbeat(path, *beat, now);
  }
  if (const auto join = wire::parse<wire::Join>(datagram)) return on_join(path, *join, now);
  if (const auto abort = wire::parse<wire::Abort>(datagram)) return on_abort(path, *abort, now);
  if (preamble.type != wire::Type::kEcho) return Verdict::kMalformed;
  answer_echo(path, lane, datagram);
  return Verdict::kTaken;
}

void Registry::answer_echo(const wire::Path& path, uint16_t lane, wire::Bytes datagram) {
  auto echo = wire::load<wire::Echo>(datagram.data());
  echo.preamble.type = wire::Type::kEchoReply;
  echo.mtu = static_cast<uint16_t>(std::min<uint32_t>(environment_.mtu(path.port), UINT16_MAX));
  echo.lanes = lanes_;
  std::vector<std::byte> reply(datagram.size());
  wire::store(reply.data(), echo);
  environment_.send(path, lane, reply);
}

Verdict Registry::on_heartbeat(const wire::Path& path, const wire::Heartbeat& beat, Time now) {
  const auto seat = seats_.find(beat.nonce);
  if (seat == seats_.end()) {
    send_abort(path, beat.nonce,
               {Cause::kSwitch,
                "the switch no longer knows the job: it restarted, or the job's lease ran out"});
    return beat.leaving != 0 ? Verdict::kTaken : Verdict::kUnknownJob;
  }
  const auto [job, member] = seat->second;
  member->heard_at = now;
  if (!job->is_running()) {
    send_abort(member->path, member->nonce, job->failure);
    return Verdict::kTaken;
  }

  // Heartbeats may overtake each other.
  if (wire::precedes(member->calls_started, beat.calls_started)) {
    member->calls_started = beat.calls_started;
  }
  if (wire::precedes(member->calls_finished, beat.calls_finished)) {
    member->calls_finished = beat.calls_finished;
  }
  if (beat.leaving != 0) job->mark_gone(*member, Member::Presence::kLeft);
  send(member->path, job->status_for(beat, now));
  if (job->is_deserted()) remove(*job);
  return Verdict::kTaken;
}

Verdict Registry::on_abort(const wire::Path& path, const wire::Abort& abort, Time now) {
  if (abort.cause == Cause::kNone || abort.cause > Cause::kAborted) return Verdict::kMalformed;
  if (const auto claim = claims_.find(abort.nonce); claim != claims_.end()) {
    // An unconfirmed claim may be an earlier run's, whose last word must not end this one.
    const Claim& own = claim->second->second.claims().at(abort.nonce);
    if (own.confirmed) refuse(claim->second, passed_on(abort, own.join.rank), now);
  }
  if (const auto seat = seats_.find(abort.nonce); seat != seats_.end()) {
    const auto [job, member] = seat->second;
    member->presence = Member::Presence::kLeft;
    if (job->is_running()) fail(*job, passed_on(abort, member->rank), now);
    if (job->is_deserted()) remove(*job);
  }
  send(path, wire::Status{.may_leave = 1, .nonce = abort.nonce});
  return Verdict::kTaken;
}

void Registry::handle(const aggregate::Fault& fault, Time now) {
  Job* job = job_of_tree_[fault.tree];
  if (job != nullptr && job->tree->spec().key == fault.key) fail(*job, job->explain(fault), now);
}

void Registry::port_closed(uint16_t port, Time /*now*/) {
  for (auto next = jobs_.begin(); next != jobs_.end();) {
    Job& job = (next++)->second;
    if (!job.is_running()) continue;
    for (Member& member : job.members) {
      if (member.is_here() && member.path.port == port) {
        job.mark_gone(member, Member::Presence::kDisconnected);
      }
    }
    if (job.is_deserted()) remove(job);
  }
}

void Registry::expire(Time now) {
  for (auto next = jobs_.begin(); next != jobs_.end();) {
    Job& job = (next++)->second;
    if (!job.is_running()) {
      if (job.is_deserted() || now - job.failed_at >= policy_.lease) remove(job);
    } else if (const Member* silent = job.silent_for(policy_.lease, now)) {
      fail(job,
           {Cause::kPeer, concat("rank ", silent->rank, " has been silent for ",
                                 in_seconds(policy_.lease), ": it died, is stopped or is cut off")},
           now);
    }
  }
  expire_gatherings(now);
}

bool Registry::abort(uint32_t id, const std::string& reason, Time now) {
  const wire::Failure failure{Cause::kSwitch, reason};
  const auto forming =
      std::ranges::find(gatherings_, id, [](const auto& entry) { return entry.second.id(); });
  if (forming != gatherings_.end()) {
    refuse(forming, failure, now);
    return true;
  }
  const auto job = jobs_.find(id);
  if (job == jobs_.end()) return false;
  if (job->second.is_running()) fail(job->second, failure, now);
  return true;
}

void Registry::abort_all(const std::string& reason, Time now) {
  for (const JobView& job : jobs(now)) abort(job.id, reason, now);
}

void Registry::fail(Job& job, const wire::Failure& failure, Time now) {
  const bool ran = job.is_running();
  if (ran) ++history_.jobs_failed;
  environment_.log(
      concat("job '", job.name.name, ran ? "' failed: " : "' was refused: ", failure.reason));
  stop_tree(job);
  job.failure = failure;
  job.failed_at = now;
  for (const Member& member : job.members) {
    if (member.is_here()) send_abort(member.path, member.nonce, failure);
  }
}

void Registry::stop_tree(Job& job) {
  if (!job.is_running()) return;
  trees_.withdraw(*job.tree);
  environment_.synchronize();
  add_traffic(job.view({}), history_);
  for (const auto& lane : job.tree->lanes()) lane->release(environment_.slot_memory());
  ledger_.release(*job.name.tenant, job.tree->spec());
  job_of_tree_[job.tree->spec().id] = nullptr;
  job.tree.reset();
}

void Registry::remove(Job& job) {
  if (job.is_running()) environment_.log(concat("job '", job.name.name, "' finished"));
  stop_tree(job);
  for (const Member& member : job.members) seats_.erase(member.nonce);
  const uint32_t id = job.id;
  jobs_.erase(id);
}

void Registry::send_abort(const wire::Path& path, uint64_t nonce, const wire::Failure& failure) {
  send(path, wire::abort_for(nonce, failure));
}

std::vector<JobView> Registry::jobs(Time now) const {
  std::vector<JobView> views;
  for (const auto& [name, gathering] : gatherings_) views.push_back(view_of(name, gathering, now));
  for (const auto& [id, job] : jobs_) {
    JobView& view = views.emplace_back(job.view(now));
    if (job.is_running()) view.memory_bytes = ledger_.bytes_for(job.tree->spec());
  }
  std::ranges::sort(views, {}, &JobView::id);
  return views;
}

Totals Registry::totals() const {
  Totals totals = history_;
  totals.jobs_running = ledger_.job_count();
  totals.memory_reserved_bytes = ledger_.reserved_bytes();
  for (const auto& [id, job] : jobs_) add_traffic(job.view({}), totals);
  return totals;
}

}  // namespace weir::jobs
