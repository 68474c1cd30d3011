#include "ctrl/jobs/job.hpp"

#include <algorithm>

#include "dataplane/base/pause.hpp"
#include "dataplane/base/printable.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/challenge.hpp"

namespace weir::jobs {

std::string Membership::describe() const {
  if (!is_aggregator) return fmt::format("rank {}", rank);
  const std::string where = is_awaited() ? "" : " at " + to_string(path.remote);
  return fmt::format("the aggregator{} above rank {}", where, rank);
}

bool is_dead(const wire::RefusalRecord& refusals, Time heard_at, Time now) {
  constexpr Duration kTwoHeartbeats = 2 * wire::kHeartbeatInterval + std::chrono::milliseconds(100);
  return refusals.stands() && now - heard_at >= kTwoHeartbeats;
}

std::string describe_death(std::string_view peer) {
  return fmt::format("{} died or exited: its host says that its port is closed", peer);
}

std::string describe_silence(std::string_view peer, Duration lease) {
  return fmt::format(
      "{} has been silent for {}: it died, is stopped or is cut off; WEIR_LEASE can lengthen that "
      "lease",
      peer, in_seconds(lease));
}

bool Job::have_all_left() const { return std::ranges::all_of(children_, &Membership::is_gone); }

const Membership* Job::silent_for(Duration span, Time now) const {
  const Membership* quietest = nullptr;
  for (const Membership& child : children_) {
    if (child.is_gone() || now - child.heard_at < span) continue;
    if (quietest == nullptr || child.heard_at < quietest->heard_at) quietest = &child;
  }
  return quietest;
}

bool Job::hear(Membership& child, const wire::Path& path, wire::Bytes datagram, Time now) {
  child.heard_at = now;
  child.refusals.on_heard(now);
  if (path.remote == child.path.remote) return true;
  const auto join = wire::parse<wire::Join>(datagram);
  const auto heartbeat = wire::parse<wire::Heartbeat>(datagram);
  if (!join && !heartbeat) return false;

  const uint64_t challenge =
      wire::challenge_for(path.remote, secret_, uint64_t{child.moves} << 16 | index_of(child));
  if (child.version == 1) {
    // Version 1 has no challenge after the join, so only an address that is unknown can be set.
    if (child.path.remote.port != 0) return false;
  } else if ((join ? join->challenge : heartbeat->challenge) != challenge) {
    io_.send_message(path, child.version,
                     wire::Pending{.nonce = child.nonce, .challenge = challenge});
    return false;
  }
  child.path = path;
  ++child.moves;
  return true;
}

void Job::skip_pause(Duration pause, Time now) {
  for (Membership& child : children_) weir::skip_pause(child.heard_at, pause, now);
}

void Job::start(const wire::TreeParams& params, Duration usual_lease, Time now) {
  state_ = State::kRunning;
  since_ = now;
  lease_ = usual_lease;
  is_lease_asked_ = params.asked_lease_ms != 0;
  if (is_lease_asked_) {
    lease_ = std::max(std::chrono::milliseconds(params.asked_lease_ms), wire::kShortestLease);
  }
  for (Membership& child : children_) child.version = params.version;
}

void Job::finish(Time now) {
  io_.log(fmt::format("job '{}' finished", name_.name));
  state_ = State::kFinished;
  since_ = now;
}

void Job::fail(const wire::Failure& failure, Time now) {
  const char* const how = failure.is_farewell ? "ended" : is_running() ? "failed" : "was refused";
  io_.log(fmt::format("job '{}' {}: {}", name_.name, how, as_text(failure.reason)));
  state_ = State::kFailed;
  since_ = now;
  failure_ = failure;
  for (const Membership& child : children_) {
    if (child.is_active()) send_failure(child);
  }
}

void Job::on_abort(Membership& child, const wire::Abort& abort, Time now) {
  child.state = Membership::State::kLeft;
  if (is_over()) return;
  fail(child.is_aggregator ? wire::failure_in(abort) : failure_from(child.rank, abort), now);
}

wire::Failure failure_from(uint16_t rank, const wire::Abort& abort) {
  wire::Failure failure = wire::failure_in(abort);
  failure.reason = as_text(failure.reason);
  if (failure.cause == wire::Cause::kAborted) {
    return {wire::Cause::kPeer, fmt::format("rank {} aborted the job: {}", rank, failure.reason)};
  }
  // Name only the first reporter. A rank passes a failure from one switch on to its others.
  if (failure.reason.find(" (reported by rank ") == std::string::npos) {
    failure.reason += fmt::format(" (reported by rank {})", rank);
  }
  return failure;
}

}  // namespace weir::jobs
