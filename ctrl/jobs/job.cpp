#include "ctrl/jobs/job.hpp"

#include <algorithm>

#include "dataplane/wire/text.hpp"

namespace weir::jobs {
namespace {

uint32_t in_ms(Duration span) {
  return static_cast<uint32_t>(std::chrono::duration_cast<std::chrono::milliseconds>(span).count());
}

void add_lane(const aggregate::Lane& lane, JobView& view) {
  // Read in this order, no count can seem to overtake the one that it follows.
  const aggregate::LaneCounters& counters = lane.counters();
  const uint64_t released = counters.released.get();
  const uint64_t closed = std::max(released, counters.closed.get());
  const uint64_t opened = std::max(closed, counters.opened.get());
  view.slots_open += static_cast<uint32_t>(opened - closed);
  view.slots_held += static_cast<uint32_t>(closed - released);
  view.chunks_closed += closed;
  view.bytes_in += counters.bytes_in.get();
  view.results_resent += counters.results_resent.get();
  view.chunks_requested += counters.chunks_requested.get();
}

}  // namespace

bool Job::is_deserted() const { return std::ranges::none_of(members, &Member::is_here); }

const Member* Job::silent_for(Duration span, Time now) const {
  const Member* quietest = nullptr;
  for (const Member& member : members) {
    if (!member.is_here() || now - member.heard_at < span) continue;
    if (quietest == nullptr || member.heard_at < quietest->heard_at) quietest = &member;
  }
  return quietest;
}

void Job::mark_gone(Member& member, Member::Presence how) const {
  member.presence = how;
  tree->mark_gone(member.rank);
}

wire::Admit Job::admit_for(const Member& member, Duration lease) const {
  const aggregate::TreeSpec& spec = tree->spec();
  return {.tree = spec.id,
          .child = member.rank,
          .nonce = member.nonce,
          .key = spec.key,
          .first_sequence = spec.first_sequence,
          .lease_ms = in_ms(lease),
          .chunk_bytes = static_cast<uint16_t>(spec.chunk_bytes),
          .window = static_cast<uint16_t>(spec.window),
          .lanes = spec.lanes,
          .epoch = spec.epoch};
}

wire::Status Job::status_for(const wire::Heartbeat& heartbeat, Time now) const {
  wire::Status status{.nonce = heartbeat.nonce};
  if (heartbeat.suspect < members.size()) {
    const Member& suspect = members[heartbeat.suspect];
    status.suspect = suspect.rank;
    status.suspect_calls_started = suspect.calls_started;
    status.suspect_silent_ms = in_ms(now - suspect.heard_at);
  }
  const auto is_behind = [&](const Member& other) {
    return other.is_here() && wire::precedes(other.calls_finished, heartbeat.calls_finished);
  };
  status.may_leave = heartbeat.leaving != 0 && std::ranges::none_of(members, is_behind) ? 1 : 0;
  return status;
}

wire::Failure Job::explain(const aggregate::Fault& fault) const {
  const uint32_t call = fault.call.number + 1;
  if (fault.kind == aggregate::Fault::Kind::kMismatch) {
    return {wire::Cause::kMismatch,
            concat("ranks disagree on call ", call, ": rank ", fault.other_child, " called ",
                   describe(fault.other_call), " and rank ", fault.child, " called ",
                   describe(fault.call))};
  }
  const bool left = members[fault.child].presence == Member::Presence::kLeft;
  return {wire::Cause::kPeer,
          concat("rank ", fault.child, left ? " left the job" : " died or exited", ", but call ",
                 call, ", ", describe(fault.call), ", needs it")};
}

JobView Job::view(Time now) const {
  JobView view{.id = id,
               .name = name.name,
               .tenant = name.tenant->name,
               .state = is_running() ? JobView::State::kRunning : JobView::State::kFailed,
               .failure = failure.reason,
               .world = static_cast<uint16_t>(members.size())};
  for (const Member& member : members) {
    view.ranks.push_back({member.rank, member.path, !member.is_here(), now - member.heard_at,
                          member.calls_started, member.calls_finished});
  }
  if (!is_running()) return view;

  const aggregate::TreeSpec& spec = tree->spec();
  view.reproducible = spec.reproducible;
  view.chunk_bytes = spec.chunk_bytes;
  view.window = spec.window;
  view.lanes = spec.lanes;
  view.slots = 2 * spec.window * spec.lanes;
  for (const auto& lane : tree->lanes()) add_lane(*lane, view);
  for (const Member& member : members) {
    const auto lacks_it = [&](const auto& lane) { return lane->is_stuck_on(member.rank); };
    if (std::ranges::any_of(tree->lanes(), lacks_it)) view.waiting_for.push_back(member.rank);
  }
  return view;
}

}  // namespace weir::jobs
