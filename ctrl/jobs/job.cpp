#include "ctrl/jobs/job.hpp"

#include <algorithm>

#include "dataplane/base/printable.hpp"
#include "dataplane/base/text.hpp"

namespace weir::jobs {

std::string Membership::describe() const {
  if (!is_aggregator) return fmt::format("rank {}", rank);
  const std::string where = is_awaited() ? "" : " at " + to_string(path.remote);
  return fmt::format("the aggregator{} above rank {}", where, rank);
}

std::string Membership::describe_silence(Duration lease) const {
  return fmt::format("{} has been silent for {}: it died, is stopped or is cut off", describe(),
                     in_seconds(lease));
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

void Job::start(uint8_t version, Time now) {
  state_ = State::kRunning;
  since_ = now;
  for (Membership& child : children_) child.version = version;
}

void Job::finish(Time now) {
  io_.log(fmt::format("job '{}' finished", name_.name));
  state_ = State::kFinished;
  since_ = now;
}

void Job::fail(const wire::Failure& failure, Time now) {
  io_.log(fmt::format("job '{}' {}: {}", name_.name, is_running() ? "failed" : "was refused",
                      as_text(failure.reason)));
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
