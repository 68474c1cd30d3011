#include "nic/protocol/watchdog.hpp"

#include <algorithm>

#include "dataplane/base/text.hpp"

namespace weir::host {
namespace {

constexpr Duration kLongestExtraWait = std::chrono::seconds(1);

// A fault on this rank's own path explains more than a wait, and a named rank more than none.
bool explains_more(const Stall& stall, const Stall& than) {
  return than.kind == Stall::Kind::kWaiting &&
         (stall.kind != Stall::Kind::kWaiting || than.rank == wire::kEveryRank);
}

}  // namespace

std::optional<wire::Failure> Watchdog::check(Time now) const {
  if (now - calls_.progress_at() < timeout()) return std::nullopt;
  if (calls_.has_unfinished()) {
    return now >= deadline(now) ? std::optional(explain_timeout(now)) : std::nullopt;
  }
  if (epochs_.has_joined() || !job_.is_admitted()) return std::nullopt;
  if (!job_.has_controller()) {
    return wire::Failure{
        wire::Cause::kTimeout,
        fmt::format("job '{}' did not start in {}: no switch that admitted it carries "
                    "data for every rank (try `weir doctor`)",
                    settings_.job, in_seconds(timeout()))};
  }
  return wire::Failure{
      wire::Cause::kTimeout,
      fmt::format("the trees that the controller gave job '{}' did not form in {}: "
                  "a rank or an aggregator cannot reach its parent",
                  settings_.job, in_seconds(timeout()))};
}

// A rank that only hears of a fault from others waits a little longer, so that a rank nearer to the
// fault reports it first. A rank that has made the call may only be held up in turn.
Time Watchdog::deadline(Time now) const {
  const Time due = calls_.progress_at() + timeout();
  if (now < due) return due;
  const Duration extra_wait = std::min(timeout() / 8, kLongestExtraWait);
  const Stall stall = symptom().value_or(Symptom{}).stall;
  if (stall.kind == Stall::Kind::kCutOff) return due + extra_wait / 2;
  const uint32_t call = calls_.oldest_unfinished().number;
  const bool others_are_held_up = wire::precedes(job_.progress().calls_finished, call);
  const bool all_made_the_call = wire::precedes(call, job_.progress().calls_started);
  const bool is_vague = stall.rank == wire::kEveryRank || others_are_held_up || all_made_the_call;
  return stall.kind == Stall::Kind::kWaiting && is_vague ? due + extra_wait : due;
}

// Only the oldest call counts, since a later one may lack a rank that the oldest also holds up.
std::optional<Symptom> Watchdog::symptom() const {
  std::optional<Symptom> best;
  job_.trees().for_each_current([&](const Tree& tree) {
    for (const Symptom& each : tree.channels.symptoms_of_call(calls_.oldest_unfinished().number)) {
      if (!best || explains_more(each.stall, best->stall)) best = each;
    }
  });
  // The channels of a new epoch know little yet, so prefer the symptom that caused the failover.
  const bool knows_little =
      !epochs_.is_running() || !best || best->stall.kind == Stall::Kind::kUnanswered;
  return knows_little && epochs_.failover_symptom() ? epochs_.failover_symptom() : best;
}

wire::Failure Watchdog::explain_timeout(Time now) const {
  if (auto failure = job_.trees().silence(now)) return *failure;
  // Heartbeats keep the pace of the job's timeout, so their news is too old for a far shorter one.
  const bool is_fresh =
      timeout() >= std::min<Duration>(settings_.timeout, 16 * wire::kHeartbeatInterval);
  const wire::Progress progress = is_fresh ? job_.progress() : wire::Progress();
  // A failover needs every rank, so a silent rank explains more than the fault that began it. It
  // also explains more than a lane whose last answer was lost, or said little.
  wire::Failure of_a_rank = explain(std::nullopt, progress, context());
  const std::optional<Symptom> own = symptom();
  const bool is_vague =
      own && own->stall.kind == Stall::Kind::kUnanswered && !own->stall.is_overloaded;
  if (of_a_rank.cause != wire::Cause::kPeer || (epochs_.is_running() && !is_vague))
    return explain(own, progress, context());
  // Overload loses heartbeats too, and then a rank seems silent.
  if (epochs_.is_running())
    of_a_rank.reason +=
        "; or else the aggregator is overloaded, since it does not answer this rank";
  return of_a_rank;
}

// Ranks that have finished leave after a while, even if this one still seeks a tree that works.
wire::Failure Watchdog::with_own_symptom(wire::Failure failure) const {
  const std::optional<Symptom>& own = epochs_.failover_symptom();
  if (failure.cause == wire::Cause::kPeer && own && own->stall.kind != Stall::Kind::kWaiting &&
      calls_.has_unfinished()) {
    failure.reason += "; before that, " + explain_path(*own, context());
  } else if (failure.cause == wire::Cause::kPeer && calls_.has_unfinished()) {
    // Overload loses heartbeats too, and then a rank seems silent.
    failure.reason += mention_overload(symptom(), context());
  }
  return failure;
}

Duration Watchdog::timeout() const {
  return calls_.timeout() != Duration() ? calls_.timeout() : settings_.timeout;
}

StallContext Watchdog::context() const {
  return {.rank = settings_.rank,
          .call = calls_.oldest_unfinished(),
          .packet_bytes =
              static_cast<uint32_t>(job_.chunk_bytes() + wire::kHeaderBytes + wire::kIpUdpBytes),
          .timeout = timeout()};
}

}  // namespace weir::host
