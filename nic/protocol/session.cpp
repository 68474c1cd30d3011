#include "nic/protocol/session.hpp"

#include <algorithm>
#include <utility>

namespace weir::host {
namespace {

// Even between calls, other ranks may need this one for a failover.
constexpr Duration kListenInterval = std::chrono::milliseconds(25);
constexpr Duration kLongestAbort = std::chrono::seconds(1);

}  // namespace

Session::Session(Settings settings, Time now)
    : settings_(std::move(settings)), job_(settings_, now) {
  calls_.note_progress(now);
}

uint64_t Session::submit(Operation operation, Time now) {
  calls_.set_proxy_timeout(operation.timeout);
  if (operation.quorum && (job_.features() & wire::kQuorums) == 0) {
    fail({wire::Cause::kRefused,
          "a call has a quorum, but one of the job's ranks or switches does not support quorums"},
         now);
  } else if (proxies_.is_active()) {
    proxies_.hold(std::move(operation));
  } else {
    calls_.submit(std::move(operation), chunk_bytes(), now);
  }
  advance(now);
  return ++calls_made_;
}

// Finishes what is complete, and starts what may follow.
void Session::advance(Time now) {
  const uint64_t finished = calls_.finished();
  rounds_.finish_if_done(epochs_.epoch(), now);
  fail_if(epochs_.watch(now), now);
  for (;;) {
    calls_.finish_complete();
    if (proxies_.is_active()) fail_if(proxies_.serve(chunk_bytes(), now), now);
    const uint64_t before = calls_.finished();
    Transfer* next = !rounds_.is_open() && epochs_.advance(now) ? calls_.start_next() : nullptr;
    // A sync's outcome may have finished a call, which may be a proxy.
    if (next == nullptr && calls_.finished() == before) break;
    if (next == nullptr) continue;
    epochs_.on_call(next->operation);
    if (next->operation.quorum) {
      rounds_.start(*next, epochs_.epoch(), now);
    } else {
      striper_.start(*next, epochs_.epoch(), now);
    }
  }
  if (calls_.finished() != finished) calls_.note_progress(now);
}

void Session::open(Time now) {
  fail_if(opening_.check(now), now);
  while (epochs_.has_joined() && !job_.is_ending() && opening_.advance(now)) advance(now);
}

void Session::skip_pause(Time now) {
  const Duration pause = pauses_.paused_for(now);
  if (pause == Duration()) return;
  job_.skip_pause(pause, now);
  calls_.note_progress(std::min(calls_.progress_at() + pause, now));
}

Time Session::transmit(Link& link, Time now) {
  skip_pause(now);
  read_report(now);
  fail_if(job_.check(calls_.has_unfinished() || !has_joined(), now), now);
  note_admission(now);
  open(now);
  fail_if(residuals_.check(), now);
  if (!has_failed()) fail_if(watchdog_.check(now), now);
  fail_if(epochs_.watch(now), now);
  const uint32_t finished = calls_.number_after(calls_.finished());
  if (is_leaving_ && !calls_.has_unfinished()) job_.leave(finished, now);

  // Heartbeats go first, so that chunks cannot crowd them out.
  const uint64_t made =
      opening_.is_done() ? calls_made_ + opening_.call_count() : calls_.submitted();
  const wire::Progress own{settings_.rank, settings_.rank, calls_.number_after(made), finished};
  Time deadline = job_.transmit(link, own, epochs_.epoch(), now);
  if (calls_.has_unfinished()) {
    // The symptom may have changed since the check, and moved the deadline into the past.
    deadline = std::min(deadline, std::max(watchdog_.deadline(now), now + Duration(1)));
  } else if (is_listening() && epochs_.is_running()) {
    deadline = std::min(deadline, rounds_.listen(calls_.progress_at(), now));
  }
  if (job_.can_fail_over() && !job_.is_ending())
    deadline = std::min(deadline, now + kListenInterval);
  return std::min(deadline, job_.trees().groups.own().transmit(link, now));
}

void Session::receive(std::span<const Arrival> burst, Time now) {
  job_.trees().groups.own().receive(burst, now);
  read_report(now);
}

void Session::read_report(Time now) {
  TreeSet& trees = job_.trees();
  Report& report = trees.groups.collect();
  for (const Report::Run& run : report.runs) {
    striper_.on_results(trees.with_channels(run.set), run);
    if (run.is_progress) {
      replays_.on_new_result();
      calls_.note_progress(now);
    } else if (run.call.kind != wire::CallKind::kSync &&
               replays_.gets_further(run.results, epochs_.epoch())) {
      calls_.note_progress(now);
    }
  }
  report.runs.clear();
  if (!report.is_urgent()) return;

  for (const Report::Doubt& doubt : report.doubts) {
    trees.with_channels(doubt.set).channels.on_doubt(doubt);
  }
  report.doubts.clear();
  bool ends_transfer = false;
  for (const auto& [set, transfer, chunks, flags] : report.completions) {
    trees.with_channels(set).channels.on_completion();
    transfer->last_result_flags = flags;
    transfer->pending -= chunks;
    if (transfer->pending != 0) continue;
    striper_.on_complete(*transfer, now);
    ends_transfer = true;
  }
  report.completions.clear();
  // What follows may close channels, which changes the report.
  const auto others = std::exchange(report.others, {});
  if (ends_transfer) advance(now);
  for (const wire::Bytes datagram : others) on_other(datagram, now);
}

void Session::on_other(wire::Bytes datagram, Time now) {
  if (datagram.size() < sizeof(wire::WrongVersion)) return;
  const auto preamble = wire::load<wire::Preamble>(datagram.data());
  if (preamble.magic != wire::kMagic) return;
  if (wire::is_control(preamble.type)) {
    if (const auto failure = job_.receive(datagram, now)) {
      fail(watchdog_.with_own_symptom(*failure), now);
    }
    note_admission(now);
    return;
  }
  wire::Header header;
  if (const auto body = wire::decode(datagram, header)) on_data(header, *body, now);
}

void Session::on_data(const wire::Header& header, wire::Bytes body, Time now) {
  Tree* tree = job_.trees().with_key(header.key);
  if (tree == nullptr || job_.is_ending()) return;
  if (header.epoch != epochs_.epoch()) {
    if (wire::carries_chunk(header.type)) tree->on_stale_result(now);
    if (header.epoch > epochs_.epoch()) epochs_.on_higher_epoch(header.epoch, now);
  } else if (header.type == wire::Type::kRoundNotice) {
    const bool may_follow = epochs_.is_running() && !is_leaving_;
    if (may_follow && proxies_.on_notice(header, body, chunk_bytes(), now)) advance(now);
  }
}

void Session::note_admission(Time now) {
  if (is_admitted_) return;
  // Heartbeats count calls from the first Admit on.
  calls_.set_opening_calls(job_.has_roster() ? opening_.call_count() + settings_.setup_calls : 0);
  if (!job_.is_admitted()) return;
  is_admitted_ = true;
  calls_.note_progress(now);
  epochs_.on_admission();
}

void Session::fail(const wire::Failure& failure, Time now) {
  if (has_failed()) return;
  wire::Failure copy = failure;
  job_.abort(copy, now);
  calls_.clear();
  proxies_.clear();
  rounds_.cancel();
  // This comes last, so that abort() starts again after an exception above.
  failure_ = std::move(copy);
  failed_at_ = now;
}

void Session::abort(std::string_view reason, Time now) noexcept {
  job_.trees().groups.abandon();
  // If exceptions keep the session from telling its switches, their leases will.
  if (has_failed() && now - failed_at_ >= kLongestAbort) job_.close();
  try {
    fail({wire::Cause::kAborted, std::string(reason)}, now);
  } catch (const std::bad_alloc&) {
    fail({wire::Cause::kAborted, std::string(kOutOfMemory)}, now);
  }
}

void Session::lose_switches(const wire::Failure& failure, Time now) {
  if (has_joined() && !job_.is_ending() && !trees().rank_trees.empty())
    return job_.lose_switches({failure.cause, failure.reason, true}, now);
  fail(failure, now);
  job_.close();
}

Session::Latenesses Session::latenesses() const {
  Latenesses worst{.own = {.rank = settings_.rank}};
  if (!has_joined()) return worst;
  trees().for_each_current([&](const Tree& tree) {
    // A tree that sees no calls keeps its last verdict.
    if (!striper_.uses(tree) || tree.is_rank_tree() == striper_.uses_plan()) return;
    const wire::Status& status = tree.membership.status();
    if (is_worse(status.own, worst.own)) worst.own = status.own;
    if (is_worse(status.latest, worst.latest)) worst.latest = status.latest;
  });
  return worst;
}

}  // namespace weir::host
