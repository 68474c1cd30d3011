#include "nic/protocol/session.hpp"

#include <algorithm>
#include <utility>

namespace weir::host {
namespace {

// Even between calls, other ranks may need this one for a failover.
constexpr Duration kListenInterval = std::chrono::milliseconds(25);

}  // namespace

Session::Session(Settings settings, Time now)
    : settings_(std::move(settings)), job_(settings_, now) {
  calls_.note_progress(now);
}

uint64_t Session::submit(Operation operation, Time now) {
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
  epochs_.finish_sync_if_done(now);
  rounds_.finish_if_done(epochs_.epoch(), now);
  fail_if(epochs_.watch(now), now);
  for (;;) {
    calls_.finish_complete();
    if (proxies_.is_active()) fail_if(proxies_.serve(chunk_bytes(), now), now);
    Transfer* next = epochs_.is_running() && !rounds_.is_open() ? calls_.start_next() : nullptr;
    if (next == nullptr) break;
    if (next->operation.quorum) {
      rounds_.start(*next, epochs_.epoch(), now);
    } else {
      striper_.start(*next, epochs_.epoch(), now);
    }
  }
  epochs_.start_sync_if_due(now);
  if (calls_.finished() != finished) calls_.note_progress(now);
}

Time Session::transmit(Link& link, Time now) {
  fail_if(job_.check(now), now);
  note_admission(now);
  fail_if(residuals_.check(), now);
  if (!has_failed()) fail_if(watchdog_.check(now), now);
  fail_if(epochs_.watch(now), now);
  const auto finished = static_cast<uint32_t>(calls_.finished());
  if (is_leaving_ && !calls_.has_unfinished()) job_.leave(finished, now);

  // Heartbeats go first, so that chunks cannot crowd them out.
  const wire::Progress own{settings_.rank, settings_.rank, static_cast<uint32_t>(calls_made_),
                           finished};
  Time deadline = job_.transmit(link, own, now);
  deadline = std::min(deadline, transmit_chunks(link, now));
  if (calls_.has_unfinished()) {
    // The symptom may have changed since the check, and moved the deadline into the past.
    deadline = std::min(deadline, std::max(watchdog_.deadline(now), now + Duration(1)));
  } else if (is_listening() && epochs_.is_running()) {
    deadline = std::min(deadline, rounds_.listen(link, calls_.progress_at(), now));
  }
  if (job_.can_fail_over() && !job_.is_ending())
    deadline = std::min(deadline, now + kListenInterval);
  return deadline;
}

Time Session::transmit_chunks(Link& link, Time now) {
  Time deadline = kNever;
  const auto transmit_on = [&](Tree& tree) {
    for (Channel& channel : tree.channels)
      deadline = std::min(deadline, channel.transmit(link, now));
  };
  if (epochs_.is_running()) {
    for (Tree& tree : job_.trees().current()->trees) transmit_on(tree);
  } else if (Tree* tree = epochs_.recovery_tree()) {
    transmit_on(*tree);
  }
  is_busy_ = deadline != kNever;
  return deadline;
}

void Session::receive(wire::Bytes datagram, bool marked, Time now) {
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
  const auto body = wire::decode(datagram, header);
  if (!body || header.version != wire::kVersion) return;
  if (marked && wire::carries_chunk(header.type)) header.flags |= wire::kCongested;
  on_data(header, *body, now);
}

void Session::on_data(const wire::Header& header, wire::Bytes body, Time now) {
  Tree* tree = job_.trees().with_key(header.key);
  if (tree == nullptr || job_.is_ending()) return;
  if (header.epoch != epochs_.epoch()) [[unlikely]] {
    if (wire::carries_chunk(header.type)) tree->on_stale_result(now);
    if (header.epoch > epochs_.epoch()) epochs_.on_higher_epoch(header.epoch, now);
    return;
  }
  if (header.type == wire::Type::kRoundNotice) [[unlikely]] {
    const bool may_follow = epochs_.is_running() && !is_leaving_;
    if (may_follow && proxies_.on_notice(header, body, chunk_bytes(), now)) advance(now);
    return;
  }
  if (header.lane >= tree->channels.size()) return;
  const Channel::Outcome outcome = tree->channels[header.lane].receive(header, body, now);
  if (!outcome.is_result) return;
  tree->on_result(header, outcome.round_trip,
                  striper_.clocks.start_of(header.call, settings_.world, now), now);
  if (outcome.is_progress) calls_.note_progress(now);
  if (outcome.may_end_call) advance(now);
}

void Session::note_admission(Time now) {
  if (!job_.is_admitted() || std::exchange(is_admitted_, true)) return;
  calls_.note_progress(now);
  epochs_.on_admission();
}

void Session::fail(const wire::Failure& failure, Time now) {
  if (has_failed()) return;
  failure_ = failure;
  job_.abort(failure_, now);
  calls_.clear();
  proxies_.clear();
  rounds_.cancel();
  epochs_.cancel_sync();
}

void Session::abandon(const wire::Failure& failure, Time now) {
  fail(failure, now);
  job_.close();
}

Session::Latenesses Session::latenesses() const {
  Latenesses worst{.own = {.rank = settings_.rank}};
  if (!has_joined()) return worst;
  for (const Tree& tree : plan().trees) {
    const wire::Status& status = tree.membership.status();
    if (is_worse(status.own, worst.own)) worst.own = status.own;
    if (is_worse(status.latest, worst.latest)) worst.latest = status.latest;
  }
  return worst;
}

}  // namespace weir::host
