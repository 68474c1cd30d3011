// The registry's work as a child of a parent aggregator.
#include <algorithm>

#include "ctrl/jobs/registry.hpp"
#include "dataplane/base/text.hpp"

namespace weir::jobs {
namespace {

uint16_t farewell_of(const Job& job) {
  if (!job.is_deserted()) return 0;
  const auto has_moved_on = [](const Member& each) {
    return each.presence == Member::Presence::kMovedOn;
  };
  return std::ranges::any_of(job.members, has_moved_on) ? wire::Heartbeat::kLeavesTree
                                                        : wire::Heartbeat::kLeavesJob;
}

}  // namespace

void Registry::tend_uplink(Job& job, bool is_urgent, Time now) {
  if (!job.uplink || job.uplink->is_released) return;
  const Uplink& uplink = *job.uplink;
  if (!job.is_running()) {
    if (uplink.path)
      send(*uplink.path, uplink.version, wire::abort_for(uplink.parent.nonce, job.failure));
  } else if (now - uplink.heard_at >= policy_.lease) {
    fail(job,
         {wire::Cause::kSwitch,
          fmt::format("the aggregator at {} has been silent for {}: it stopped or is cut off",
                      to_string(uplink.parent.endpoint), in_seconds(policy_.lease)),
          true},
         now);
  } else if (job.tree) {
    send(*uplink.path, uplink.version,
         wire::Heartbeat{.wants_fresh_status = is_urgent,
                         .leaving = farewell_of(job),
                         .nonce = uplink.parent.nonce,
                         .progress = job.standing(now),
                         .tree = job.reservation->id,
                         .latest = job.latest_rank()});
  } else if (!is_urgent) {
    publish_if_whole(job, now);
  }
}

// Unasked, since a child's next heartbeat may be far off, and each level would wait for its own.
void Registry::announce_ready(Job& job, Time now) {
  for (const Member& member : job.members) {
    if (member.is_here())
      send(member.path, member.version, job.status_for(member, {.nonce = member.nonce}, now));
  }
}

aggregate::Verdict Registry::on_status(const wire::Status& status, Time now) {
  const auto seat = seats_.find(status.nonce);
  // A child that is an aggregator acknowledges an abort this way too.
  if (seat == seats_.end()) {
    return status.may_leave != 0 ? aggregate::Verdict::kTaken : aggregate::Verdict::kUnknownJob;
  }
  const auto [job, member] = seat->second;
  if (member != nullptr) {
    if (!job->is_running() && status.may_leave != 0) member->presence = Member::Presence::kLeft;
  } else if (status.may_leave != 0) {
    job->uplink->is_released = true;
  } else {
    const bool was_ready = job->uplink->status.is_ready != 0;
    // A tree stays whole, so an answer that denies it has been overtaken.
    if (status.is_ready != 0 || !was_ready) job->uplink->status = status;
    job->uplink->heard_at = now;
    if (!was_ready && status.is_ready != 0 && job->is_running()) announce_ready(*job, now);
  }
  remove_if_over(*job);
  return aggregate::Verdict::kTaken;
}

}  // namespace weir::jobs
