#include "nic/protocol/membership.hpp"

#include <algorithm>
#include <bit>

#include "dataplane/wire/text.hpp"

namespace weir::host {
namespace {

using namespace std::chrono_literals;
using wire::Cause;
using wire::Failure;

constexpr Duration kFirstInterval = 1ms;
// How long a switch may take to answer a first join, however long the rank waits for its peers.
constexpr Duration kFirstAnswer = 10s;
constexpr Duration kLinger = 2s;
constexpr Duration kAbortLinger = 500ms;
// A process that was paused sees time pass, but has sent nothing for the switch to ignore.
constexpr uint32_t kUnansweredForSilence = 5;

bool is_usable(const wire::Admit& admit, const TreeSettings& asked) {
  return admit.key != 0 && admit.lease_ms != 0 && admit.chunk_bytes >= wire::kMinChunkBytes &&
         admit.chunk_bytes <= asked.max_chunk_bytes && std::has_single_bit(admit.window) &&
         admit.window <= wire::kMaxWindow && admit.lanes >= 1 && admit.lanes <= wire::kMaxLanes;
}

}  // namespace

Membership::Membership(const Settings& settings, uint16_t tree, Time now)
    : settings_(settings), tree_(tree), heard_at_(now) {
  enter(State::kJoining, now);
}

void Membership::enter(State state, Time now) {
  state_ = state;
  entered_at_ = send_at_ = now;
  interval_ = state == State::kAdmitted ? longest_interval() : kFirstInterval;
}

Duration Membership::longest_interval() const {
  Duration interval = std::min<Duration>(wire::kJoinInterval, settings_.timeout / 16);
  if (state_ == State::kAdmitted) {
    const Duration lease = std::chrono::milliseconds(admit_.lease_ms);
    interval =
        std::min<Duration>(wire::kHeartbeatInterval, std::min(lease, settings_.timeout) / 16);
  }
  return std::max(interval, kFirstInterval);
}

std::optional<Failure> Membership::receive(wire::Bytes datagram, Time now) {
  // Every control message has its nonce in the same place.
  const auto common = wire::load<wire::Echo>(datagram.data());
  if (common.nonce != tree_settings().nonce || state_ == State::kClosed) return std::nullopt;
  heard_at_ = now;
  unanswered_ = 0;
  const bool is_closing = state_ == State::kLeaving || state_ == State::kAborting;

  if (common.preamble.version != wire::kVersion) {
    state_ = State::kClosed;
    return Failure{Cause::kRefused,
                   concat("the switch at ", tree_settings().switch_name, " speaks wire version ",
                          unsigned{common.preamble.version}, ", and this library speaks version ",
                          unsigned{wire::kVersion})};
  }
  if (const auto status = wire::parse<wire::Status>(datagram)) {
    status_ = *status;
    if (is_closing && status->may_leave != 0) state_ = State::kClosed;
  } else if (const auto abort = wire::parse<wire::Abort>(datagram)) {
    if (state_ == State::kLeaving) state_ = State::kClosed;
    const bool is_known = abort->cause > Cause::kNone && abort->cause < Cause::kAborted;
    if (!is_closing) return Failure{is_known ? abort->cause : Cause::kSwitch, abort->reason.str()};
  } else if (state_ == State::kJoining) {
    if (const auto admit = wire::parse<wire::Admit>(datagram)) return on_admit(*admit, now);
    if (const auto pending = wire::parse<wire::Pending>(datagram)) {
      if (pending->roll != pending_.roll) send_at_ = now;
      pending_ = *pending;
    }
  }
  return std::nullopt;
}

std::optional<Failure> Membership::on_admit(const wire::Admit& admit, Time now) {
  if (!is_usable(admit, tree_settings())) {
    return Failure{Cause::kSwitch, concat("the switch at ", tree_settings().switch_name,
                                          " offered terms that this library cannot use")};
  }
  admit_ = admit;
  enter(State::kAdmitted, now);
  return std::nullopt;
}

std::optional<Failure> Membership::silence(Time now) const {
  if (unanswered_ < kUnansweredForSilence) return std::nullopt;
  const std::string where = concat("the switch at ", tree_settings().switch_name);
  const std::string span = in_seconds(now - heard_at_);
  if (state_ == State::kJoining && pending_.roll == 0) {
    return Failure{Cause::kSwitch,
                   concat(where, " did not answer in ", span,
                          ": it is not running, or the path is blocked (try `weir doctor`)")};
  }
  return Failure{Cause::kSwitch,
                 concat(where, " has been silent for ", span, ": it stopped or is cut off")};
}

std::optional<Failure> Membership::check(Time now) const {
  if (state_ != State::kJoining && state_ != State::kAdmitted) return std::nullopt;
  const bool is_joining = state_ == State::kJoining;
  const Duration patience = is_joining ? kFirstAnswer : std::chrono::milliseconds(admit_.lease_ms);
  if (now - heard_at_ >= patience) {
    if (auto failure = silence(now)) return failure;
  }
  if (is_joining && now - entered_at_ >= settings_.timeout) {
    return silence(now).value_or(join_timeout());
  }
  return std::nullopt;
}

Failure Membership::join_timeout() const {
  std::string reason =
      concat("job '", settings_.job, "' did not form in ", in_seconds(settings_.timeout), ": ");
  const size_t named = std::min<size_t>(pending_.absent_count, pending_.absent.size());
  for (size_t i = 0; i < named; ++i)
    reason += concat(i == 0 ? "" : ", ", "rank ", pending_.absent[i]);
  if (pending_.absent_count > named)
    reason += concat(" and ", pending_.absent_count - named, " more");
  if (named != 0) {
    reason += " never joined";
  } else {
    reason += concat("the switch at ", tree_settings().switch_name,
                     pending_.roll == 0 ? " did not answer" : " did not hear from every rank");
  }
  if (pending_.seat_is_taken != 0) {
    reason += concat("; a running job of this name already has a rank ", settings_.rank,
                     ", so two processes may claim it");
  }
  return {Cause::kTimeout, reason};
}

void Membership::leave(Time now) {
  if (state_ == State::kAdmitted) enter(State::kLeaving, now);
}

void Membership::abort(const Failure& failure, Time now) {
  if (state_ == State::kClosed) return;
  failure_ = failure;
  enter(State::kAborting, now);
}

Time Membership::transmit(Link& link, const Progress& progress, Time now) {
  const Duration spent = now - entered_at_;
  if ((state_ == State::kLeaving && spent >= std::min(kLinger, settings_.timeout)) ||
      (state_ == State::kAborting && spent >= kAbortLinger)) {
    state_ = State::kClosed;
  }
  if (state_ == State::kClosed) return kNever;
  if (now < send_at_) return send_at_;

  // A message that finds the link full is soon tried again, but counts as unanswered only once.
  if (!send_message(link, progress) && now - send_at_ < interval_) return now + kFirstInterval;
  ++unanswered_;
  send_at_ = now + interval_;
  interval_ = std::min(2 * interval_, longest_interval());
  return send_at_;
}

bool Membership::send_message(Link& link, const Progress& progress) const {
  const uint64_t nonce = tree_settings().nonce;
  const auto send = [&](const auto& message) {
    return link.send_one(tree_, 0, {wire::bytes_of(message), {}});
  };
  if (state_ == State::kAborting) return send(wire::abort_for(nonce, failure_));
  if (state_ != State::kJoining) {
    return send(wire::Heartbeat{.suspect = progress.suspect,
                                .leaving = state_ == State::kLeaving,
                                .nonce = nonce,
                                .calls_started = progress.calls_started,
                                .calls_finished = progress.calls_finished});
  }
  wire::Join join{.world = settings_.world,
                  .rank = settings_.rank,
                  .nonce = nonce,
                  .roll = pending_.roll,
                  .chunk_bytes = static_cast<uint16_t>(tree_settings().max_chunk_bytes),
                  .reproducible = settings_.reproducible,
                  .trees = static_cast<uint8_t>(settings_.trees.size()),
                  .job = decltype(join.job)::from(settings_.job),
                  .tree_index = static_cast<uint8_t>(tree_)};
  wire::sign(join, settings_.token);
  return send(join);
}

}  // namespace weir::host
