#include "ctrl/jobs/registry.hpp"

#include <algorithm>
#include <utility>

#include "dataplane/base/printable.hpp"
#include "dataplane/base/text.hpp"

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
  if (!wire::is_served(preamble.version)) {
    if (const auto answer = answer_wrong_version(datagram)) send(path, wire::kVersion, *answer);
    return Verdict::kWrongVersion;
  }
  if (const auto beat = wire::parse<wire::Heartbeat>(datagram)) {
    return on_heartbeat(path, *beat, now);
  }
  if (const auto join = wire::parse<wire::Join>(datagram)) return on_join(path, *join, now);
  if (const auto abort = wire::parse<wire::Abort>(datagram)) return on_abort(path, *abort, now);
  if (const auto status = wire::parse<wire::Status>(datagram)) return on_status(*status, now);
  if (const auto request = wire::parse<wire::Connect>(datagram)) return on_connect(path, *request);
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
  if (seat == seats_.end() || seat->second.member == nullptr) {
    send(path, beat.preamble.version,
         wire::abort_for(
             beat.nonce,
             {Cause::kSwitch,
              "the switch no longer knows the job: it restarted, or the job's lease ran out",
              true}));
    return beat.leaving != 0 ? Verdict::kTaken : Verdict::kUnknownJob;
  }
  const auto [job, member] = seat->second;
  member->hear(beat, now);
  const bool attaches = member->presence == Member::Presence::kAwaited;
  if (attaches) {
    member->presence = Member::Presence::kHere;
    member->path = path;
  }
  if (!job->is_running()) {
    send(member->path, member->version, wire::abort_for(member->nonce, job->failure));
    return Verdict::kTaken;
  }

  if (attaches) {
    aggregate::Child& child = job->reservation->children[job->child_of(*member)];
    child.path = path;
    if (member->is_aggregator) child.tree = beat.tree;
    publish_if_whole(*job, now);
  }
  if (beat.leaving != 0) {
    const bool moves_on = beat.leaving == wire::Heartbeat::kLeavesTree;
    job->mark_gone(*member, moves_on ? Member::Presence::kMovedOn : Member::Presence::kLeft);
  }
  send(member->path, member->version, job->status_for(*member, beat, now));
  if (beat.wants_fresh_status != 0 || beat.leaving != 0) tend_uplink(*job, true, now);
  remove_if_over(*job);
  return Verdict::kTaken;
}

Verdict Registry::on_abort(const wire::Path& path, const wire::Abort& abort, Time now) {
  if (abort.cause == Cause::kNone || abort.cause > Cause::kAborted) return Verdict::kMalformed;
  lobby_.on_abort(abort, now);
  if (const auto seat = seats_.find(abort.nonce); seat != seats_.end()) {
    const auto [job, member] = seat->second;
    const bool is_from_rank = member != nullptr && !member->is_aggregator;
    if (member != nullptr) {
      member->presence = Member::Presence::kLeft;
    } else {
      job->uplink->is_released = true;
    }
    if (job->is_running()) {
      fail(*job, is_from_rank ? passed_on(abort, member->rank) : wire::failure_in(abort), now);
    }
    remove_if_over(*job);
  }
  send(path, abort.preamble.version, wire::Status{.may_leave = 1, .nonce = abort.nonce});
  return Verdict::kTaken;
}

void Registry::handle(const aggregate::Fault& fault, Time now) {
  Job* job = job_of_tree_[fault.tree];
  if (job != nullptr && job->reservation->params.key == fault.key)
    fail(*job, job->explain(fault), now);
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
    remove_if_over(job);
  }
}

void Registry::expire(Time now) {
  for (auto next = jobs_.begin(); next != jobs_.end();) expire((next++)->second, now);
  lobby_.expire(now);
}

void Registry::expire(Job& job, Time now) {
  if (!job.is_running() && now - job.failed_at >= policy_.lease) {
    remove(job);
    return;
  }
  const Member* silent = job.is_running() ? job.silent_for(policy_.lease, now) : nullptr;
  if (silent != nullptr) {
    fail(job,
         {silent->is_aggregator ? Cause::kSwitch : Cause::kPeer,
          fmt::format("{} has been silent for {}: it died, is stopped or is cut off",
                      silent->describe(), in_seconds(policy_.lease)),
          true},
         now);
  }
  if (job.tree) job.watch.look(job.tree->lanes().front()->sampler(), now);
  tend_uplink(job, false, now);
  remove_if_over(job);
}

bool Registry::abort(uint32_t id, const std::string& reason, Time now) {
  return end(id, {Cause::kSwitch, reason}, now);
}

void Registry::abort_all(const std::string& reason, Time now) {
  for (const JobView& job : jobs(now)) end(job.id, {Cause::kSwitch, reason, true}, now);
}

bool Registry::uninstall(uint32_t id, Time now) {
  return end(id, {Cause::kSwitch, "the controller removed the tree", true}, now);
}

bool Registry::end(uint32_t id, const wire::Failure& failure, Time now) {
  const auto job = jobs_.find(id);
  if (job == jobs_.end()) return lobby_.refuse(id, failure, now);
  if (job->second.is_running()) fail(job->second, failure, now);
  return true;
}

void Registry::fail(Job& job, const wire::Failure& failure, Time now) {
  const bool ran = job.is_running();
  if (ran) ++history_.jobs_failed;
  environment_.log(fmt::format("job '{}{}{}", job.name.name,
                               ran ? "' failed: " : "' was refused: ", as_text(failure.reason)));
  stop_tree(job);
  job.failure = failure;
  job.failed_at = now;
  for (const Member& member : job.members) {
    if (member.is_here()) send(member.path, member.version, wire::abort_for(member.nonce, failure));
  }
  tend_uplink(job, true, now);
}

void Registry::stop_tree(Job& job) {
  if (!job.is_running()) return;
  environment_.disconnect(job.reservation->id);
  if (job.tree) {
    trees_.withdraw(*job.tree);
    environment_.synchronize();
    add_traffic(job.view({}), history_);
    for (const auto& lane : job.tree->lanes()) lane->release(environment_.slot_memory());
    job.tree.reset();
  }
  ledger_.release(*job.name.tenant, *job.reservation);
  job_of_tree_[job.reservation->id] = nullptr;
  job.reservation.reset();
}

void Registry::remove_if_over(Job& job) {
  const bool owes_parent = job.uplink && job.uplink->path && !job.uplink->is_released;
  if (job.is_deserted() && !owes_parent) remove(job);
}

void Registry::remove(Job& job) {
  if (job.is_running()) environment_.log(fmt::format("job '{}' finished", job.name.name));
  stop_tree(job);
  for (const Member& member : job.members) seats_.erase(member.nonce);
  if (job.uplink) seats_.erase(job.uplink->parent.nonce);
  const uint32_t id = job.id;
  jobs_.erase(id);
}

std::vector<JobView> Registry::jobs(Time now) const {
  std::vector<JobView> views = lobby_.jobs(now);
  for (const auto& [id, job] : jobs_) {
    JobView& view = views.emplace_back(job.view(now));
    if (job.is_running()) view.memory_bytes = ledger_.bytes_for(*job.reservation);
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
