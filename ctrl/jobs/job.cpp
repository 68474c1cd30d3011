#include "ctrl/jobs/job.hpp"

#include <algorithm>

#include "dataplane/base/text.hpp"

namespace weir::jobs {
namespace {

constexpr Duration kStandingLifetime = std::chrono::milliseconds(20);
constexpr Duration kParentsNewsLifetime = std::chrono::seconds(1);

void add_lane(const aggregate::Lane& lane, JobView& view) {
  // Read in this order, no count can seem to overtake the one that it follows.
  const aggregate::LaneCounters& counters = lane.counters();
  const uint64_t released = counters.released.get();
  const uint64_t closed = std::max(released, counters.closed.get());
  const uint64_t opened = std::max(closed, counters.opened.get());
  view.slots_open += static_cast<uint32_t>(opened - closed);
  view.slots_held += static_cast<uint32_t>(closed - released);
  view.chunks_closed += closed;
  view.chunks_passed += counters.bypassed.get();
  view.bytes_in += counters.bytes_in.get();
  view.results_resent += counters.results_resent.get();
  view.chunks_requested += counters.chunks_requested.get();
}

}  // namespace

uint32_t in_ms(Duration span) {
  return static_cast<uint32_t>(std::chrono::duration_cast<std::chrono::milliseconds>(span).count());
}

void Member::hear(const wire::Heartbeat& heartbeat, Time now) {
  heard_at = now;
  latest = heartbeat.latest;
  // Heartbeats may overtake each other.
  const wire::Progress& news = heartbeat.progress;
  if (progress.slowest_rank == wire::kEveryRank ||
      (!wire::precedes(news.calls_started, progress.calls_started) &&
       !wire::precedes(news.calls_finished, progress.calls_finished))) {
    progress = news;
  }
}

std::string Member::describe() const {
  if (!is_aggregator) return fmt::format("rank {}", rank);
  const std::string where = presence == Presence::kAwaited ? "" : " at " + to_string(path.remote);
  return fmt::format("the aggregator{} above rank {}", where, rank);
}

bool Job::is_deserted() const { return std::ranges::all_of(members, &Member::is_gone); }

const Member* Job::silent_for(Duration span, Time now) const {
  const Member* quietest = nullptr;
  for (const Member& member : members) {
    if (member.is_gone() || now - member.heard_at < span) continue;
    if (quietest == nullptr || member.heard_at < quietest->heard_at) quietest = &member;
  }
  return quietest;
}

wire::Progress Job::standing(Time now) const {
  wire::Progress all;
  for (const Member& member : members) {
    // One that has moved on to another plan may yet need the ranks that have not.
    const bool has_moved_on = member.presence == Member::Presence::kMovedOn;
    if (member.is_gone() && !has_moved_on) continue;
    wire::Progress own = member.progress;
    const uint32_t silent_ms = has_moved_on ? 0 : in_ms(now - member.heard_at);
    if (!member.is_aggregator || own.slowest_rank == wire::kEveryRank) {
      own = {member.rank, member.rank, own.calls_started, own.calls_finished, silent_ms};
    }
    if (all.slowest_rank == wire::kEveryRank) all = own;
    if (wire::precedes(own.calls_started, all.calls_started)) {
      all.slowest_rank = own.slowest_rank;
      all.calls_started = own.calls_started;
    }
    if (wire::precedes(own.calls_finished, all.calls_finished))
      all.calls_finished = own.calls_finished;
    if (own.silent_ms > all.silent_ms) {
      all.quietest_rank = own.quietest_rank;
      all.silent_ms = own.silent_ms;
    }
  }
  return all;
}

wire::Lateness Job::lateness_of(const Member& member) const {
  wire::Lateness own = watch.of(child_of(member), uplink ? uplink->status.own : wire::Lateness{});
  own.rank = member.rank;
  return own;
}

wire::Lateness Job::latest_rank() const {
  wire::Lateness worst;
  for (const Member& member : members) {
    const wire::Lateness own = member.is_aggregator ? member.latest : lateness_of(member);
    if (is_worse(own, worst)) worst = own;
  }
  return worst;
}

void Job::mark_gone(Member& member, Member::Presence how) const {
  member.presence = how;
  if (tree && how != Member::Presence::kMovedOn) tree->mark_gone(child_of(member));
}

wire::Admit Job::admit_for(const Member& member, Duration lease) const {
  return {.tree = reservation->id,
          .child = child_of(member),
          .nonce = member.nonce,
          .params = reservation->params,
          .lease_ms = in_ms(lease),
          .member = reservation->children[child_of(member)].members.first};
}

wire::Status Job::status_for(const Member& member, const wire::Heartbeat& heartbeat, Time now) {
  wire::Status status;
  if (uplink) {
    status = uplink->status;
    // Old news would blame the wrong rank. Ranks take none to mean that the root is out of reach.
    if (now - uplink->heard_at >= kParentsNewsLifetime) status.progress = {};
  } else {
    if (heartbeat.wants_fresh_status != 0 || now >= recent_standing_until) {
      recent_standing = standing(now);
      recent_latest = latest_rank();
      recent_standing_until = now + kStandingLifetime;
    }
    status.is_ready = tree ? 1 : 0;
    status.progress = recent_standing;
    status.latest = recent_latest;
  }
  status.own = lateness_of(member);
  status.may_leave = heartbeat.leaving != 0 ? 1 : 0;
  status.nonce = heartbeat.nonce;
  return status;
}

wire::Failure Job::explain(const aggregate::Fault& fault) const {
  const uint32_t call = fault.call.number + 1;
  if (fault.kind == aggregate::Fault::Kind::kMismatch) {
    return {wire::Cause::kMismatch,
            fmt::format("ranks disagree on call {}: rank {} called {} and rank {} called {}", call,
                        fault.other_rank, describe(fault.other_call, fault.other_params),
                        fault.rank, describe(fault.call, fault.params))};
  }
  const bool left = members[fault.child].presence == Member::Presence::kLeft;
  const std::string what =
      fmt::format("rank {}{}", fault.rank, left ? " left the job" : " died or exited");
  if (fault.call.kind == wire::CallKind::kSync)
    return {wire::Cause::kPeer, what + ", but a call needs it"};
  return {wire::Cause::kPeer,
          fmt::format("{}, but call {}, {}, needs it", what, call, describe(fault.call))};
}

JobView Job::view(Time now) const {
  JobView view{.id = id,
               .name = name.name,
               .tenant = name.tenant->name,
               .state = is_running() ? JobView::State::kRunning : JobView::State::kFailed,
               .failure = failure.reason,
               .world = static_cast<uint16_t>(members.size())};
  view.note = note;
  for (const Member& member : members) {
    view.ranks.push_back({member.rank, member.path, member.is_gone(), now - member.heard_at,
                          member.progress.calls_started, member.progress.calls_finished,
                          member.is_aggregator, lateness_of(member)});
    if (member.presence == Member::Presence::kAwaited) view.waiting_for.push_back(member.rank);
  }
  if (uplink) view.parent = uplink->parent.endpoint;
  if (!is_running()) return view;

  const aggregate::TreeSpec& spec = *reservation;
  view.world = spec.world();
  view.reproducible = spec.params.reproducible;
  view.wire_version = spec.params.version;
  view.chunk_bytes = spec.params.chunk_bytes;
  view.window = spec.params.window;
  view.lanes = spec.params.lanes;
  view.slots = 2 * spec.params.window * spec.params.lanes;
  if (!tree) {
    view.state = JobView::State::kForming;
    return view;
  }
  for (const auto& lane : tree->lanes()) add_lane(*lane, view);
  for (const Member& member : members) {
    const auto lacks_it = [&](const auto& lane) { return lane->waits_for(child_of(member)); };
    if (std::ranges::any_of(tree->lanes(), lacks_it)) view.waiting_for.push_back(member.rank);
  }
  return view;
}

}  // namespace weir::jobs
