#include "nic/protocol/session.hpp"

#include <algorithm>
#include <utility>

#include "dataplane/base/text.hpp"

namespace weir::host {
namespace {

using wire::Cause;

// Even between calls, other ranks may need this one for a failover.
constexpr Duration kListenInterval = std::chrono::milliseconds(25);
constexpr Duration kLongestDeference = std::chrono::seconds(1);

bool says_more(const Stall& stall, const Stall& than) {
  return than.kind == Stall::Kind::kWaiting &&
         (stall.kind != Stall::Kind::kWaiting || than.rank == wire::kEveryRank);
}

}  // namespace

Session::Session(Settings settings, Time now)
    : settings_(std::move(settings)),
      forest_(settings_, now),
      backlog_(settings_.rank, settings_.world),
      quorums_(settings_.rank, settings_.world),
      progress_at_(now) {}

void Session::receive(wire::Bytes datagram, bool marked, Time now) {
  if (datagram.size() < sizeof(wire::WrongVersion)) return;
  const auto preamble = wire::load<wire::Preamble>(datagram.data());
  if (preamble.magic != wire::kMagic) return;
  if (wire::is_control(preamble.type)) {
    const bool was_admitted = chunk_bytes() != 0;
    if (const auto failure = forest_.receive(datagram, now)) fail(with_own_symptom(*failure), now);
    if (!was_admitted && chunk_bytes() != 0) {
      progress_at_ = now;
      on_admission();
    }
    return;
  }
  if (preamble.version != wire::kVersion || datagram.size() < wire::kHeaderBytes) return;

  const auto header = wire::load<wire::Header>(datagram.data());
  Tree* tree = forest_.tree_with_key(header.key);
  if (tree == nullptr || forest_.is_ending()) return;
  if (header.epoch != epoch_) {
    if (preamble.type == wire::Type::kResult) tree->on_stale_result(now);
    if (header.epoch > epoch_ && chunk_bytes() != 0 && forest_.can_fail_over())
      enter_epoch(header.epoch, now);
    return;
  }
  if (header.call.is_roll_call != 0 && (preamble.flags & wire::kCounted) == 0) {
    on_notice(header, datagram.subspan(sizeof header), now);
    return;
  }
  if (header.lane >= tree->channels.size()) return;
  const Channel::Outcome outcome =
      tree->channels[header.lane].receive(header, datagram.subspan(sizeof header), marked, now);
  if (!outcome.is_result) return;
  tree->on_result(header, marked, outcome.round_trip,
                  clocks_.start_of(header.call, settings_.world, now), now);
  if (outcome.is_news) progress_at_ = now;
  if (outcome.may_end_call) advance(now);
}

void Session::on_admission() {
  if (forest_.can_fail_over()) backlog_.allow_failover();
  // A controller's job starts with an opening ballot, in which its ranks agree on a plan.
  if (forest_.has_controller()) return;
  reset_shares();
  is_open_ = has_joined_ = true;
}

uint64_t Session::submit(Operation operation, Time now) {
  made_.push_back(std::move(operation));
  const uint64_t made = served_ + made_.size();
  advance(now);
  return made;
}

void Session::add_to_backlog(Operation operation, Time now) {
  if (!backlog_.has_unfinished()) progress_at_ = now;
  backlog_.submit(std::move(operation), chunk_bytes());
}

// Finishes what is complete, and starts what may follow.
void Session::advance(Time now) {
  const uint64_t finished = backlog_.finished();
  if (ballot_ && ballot_->is_done()) count_votes(now);
  if (rolling_ != nullptr && rolling_->quorum->roll.chunks_left == 0) end_roll(now);
  watch_trees(now);
  for (;;) {
    backlog_.finish_complete();
    serve_caller(now);
    Operation* next = is_open_ && rolling_ == nullptr ? backlog_.start_next() : nullptr;
    if (next == nullptr) break;
    if (next->quorum) {
      take_roll(*next, now);
    } else {
      start(*next, now);
    }
  }
  if (const Operation* closing = ballot_ ? nullptr : backlog_.awaits_ballot()) {
    vote(forest_.current()->trees[balancer_.lead()], closing->call.number, now);
  }
  if (backlog_.finished() != finished) progress_at_ = now;
}

void Session::start(Operation& operation, Time now) {
  Plan& plan = *forest_.current();
  split(operation.call, static_cast<uint32_t>(wire::chunk_count(operation.call, settings_.world)),
        balancer_, plan.parts, stretches_);
  for (const auto& [tree, first_chunk, end_chunk] : stretches_) {
    plan.trees[tree].enqueue(operation, first_chunk, end_chunk, epoch_, now);
  }
}

Time Session::transmit(Link& link, Time now) {
  check_deadlines(now);
  watch_trees(now);
  const auto finished = static_cast<uint32_t>(backlog_.finished());
  if (leaving_ && !backlog_.has_unfinished()) forest_.leave(finished, now);

  const wire::Standing own{settings_.rank, settings_.rank,
                           static_cast<uint32_t>(served_ + made_.size()), finished};
  // Heartbeats go first, so that chunks cannot crowd them out.
  Time deadline = forest_.transmit(link, own, now);
  deadline = std::min(deadline, transmit_chunks(link, now));
  // Its symptom may have changed since the check, and with that its patience.
  deadline =
      std::min(deadline, backlog_.has_unfinished() ? std::max(give_up_at(now), now + Duration(1))
                                                   : listen(link, now));
  if (forest_.can_fail_over() && !forest_.is_ending())
    deadline = std::min(deadline, now + kListenInterval);
  return deadline;
}

Time Session::transmit_chunks(Link& link, Time now) {
  Time deadline = kNever;
  const auto transmit_on = [&](Tree& tree) {
    for (Channel& channel : tree.channels)
      deadline = std::min(deadline, channel.transmit(link, now));
  };
  if (is_open_) {
    for (Tree& tree : forest_.current()->trees) transmit_on(tree);
  } else if (Tree* meeting = forest_.tree_with_label(static_cast<uint8_t>(epoch_))) {
    transmit_on(*meeting);
  }
  is_busy_ = deadline != kNever;
  return deadline;
}

void Session::check_deadlines(Time now) {
  if (const auto failure = forest_.check(now)) fail(*failure, now);
  if (const auto failure = quorums_.check()) fail(*failure, now);
  if (has_failed() || now - progress_at_ < settings_.timeout) return;
  if (backlog_.has_unfinished()) {
    if (now >= give_up_at(now)) fail(explain_timeout(now), now);
  } else if (!has_joined_ && forest_.has_controller()) {
    fail({Cause::kTimeout, fmt::format("the trees that the controller gave job '{}' did not form "
                                       "in {}: a rank or an aggregator cannot reach its parent",
                                       settings_.job, in_seconds(settings_.timeout))},
         now);
  }
}

void Session::fail(const wire::Failure& failure, Time now) {
  if (has_failed()) return;
  failure_ = failure;
  forest_.abort(failure_, now);
  backlog_.clear();
  made_.clear();
  rolling_ = nullptr;
  ballot_.reset();
}

void Session::abandon(const wire::Failure& failure, Time now) {
  fail(failure, now);
  forest_.close();
}

// Only the oldest call counts: a later one may lack a rank that is merely held up by it too. A
// fault on this rank's own path explains more than a wait for another rank does.
std::optional<Symptom> Session::symptom() const {
  const Operation& oldest = backlog_.oldest_unfinished();
  std::optional<Symptom> symptom;
  for (const Tree& tree : plan().trees) {
    for (const Channel& channel : tree.channels) {
      if (!channel.is_waiting_for(oldest.call.number)) continue;
      if (!symptom || says_more(channel.symptom().stall, symptom->stall))
        symptom = channel.symptom();
    }
  }
  // After a failover the channels are too young to know much.
  if (last_symptom_ && (!is_open_ || !symptom || symptom->stall.kind == Stall::Kind::kUnanswered))
    symptom = last_symptom_;
  return symptom;
}

// A rank that cannot tell whom it waits for, or why, lets one that is nearer to the fault speak
// first.
Time Session::give_up_at(Time now) const {
  const Time due = progress_at_ + settings_.timeout;
  if (now < due) return due;
  const Stall stall = symptom().value_or(Symptom{}).stall;
  const bool others_are_held_up =
      wire::precedes(forest_.standing().calls_finished, backlog_.oldest_unfinished().call.number);
  const bool is_vague =
      stall.kind == Stall::Kind::kWaiting && (stall.rank == wire::kEveryRank || others_are_held_up);
  return is_vague ? due + std::min(settings_.timeout / 8, kLongestDeference) : due;
}

wire::Failure Session::explain_timeout(Time now) const {
  if (auto failure = forest_.silence(now)) return *failure;
  // A failover needs every rank, so a silent one explains more than the fault that began it.
  wire::Failure of_a_rank = explain(std::nullopt, forest_.standing(), stall_context());
  if (!is_open_ && of_a_rank.cause == Cause::kPeer) return of_a_rank;
  return explain(symptom(), forest_.standing(), stall_context());
}

// Ranks that have finished wait only so long for one that is still looking for a tree that works.
wire::Failure Session::with_own_symptom(wire::Failure failure) const {
  const bool is_astray = last_symptom_ && last_symptom_->stall.kind != Stall::Kind::kWaiting;
  if (failure.cause == Cause::kPeer && is_astray && backlog_.has_unfinished()) {
    failure.reason += "; before that, " + explain_path(*last_symptom_, stall_context());
  }
  return failure;
}

StallContext Session::stall_context() const {
  return {
      .rank = settings_.rank,
      .call = backlog_.oldest_unfinished().call,
      .packet_bytes = static_cast<uint32_t>(chunk_bytes() + wire::kHeaderBytes + wire::kIpUdpBytes),
      .timeout = settings_.timeout};
}

}  // namespace weir::host
