#include "nic/protocol/membership/membership.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "dataplane/base/pause.hpp"
#include "dataplane/base/text.hpp"
#include "nic/protocol/reliability/crowd.hpp"

namespace weir::host {
namespace {

using namespace std::chrono_literals;
using wire::Cause;
using wire::Failure;

constexpr Duration kFirstInterval = 1ms;
// How long a switch may take to answer a first join, however long the rank waits for its peers.
constexpr Duration kFirstAnswerTimeout = 10s;
constexpr Duration kLeaveTimeout = 500ms;
// The answer to a needless second leaving heartbeat would find the rank gone, and count as a drop.
constexpr Duration kLeaveInterval = 20ms;
// An answer that takes longer than this has probably waited in a queue.
constexpr Duration kPromptAnswer = 25ms;
constexpr uint16_t kRanksOfACrowd = 32;
constexpr uint32_t kUnansweredForDoubt = 3;
// Silence needs unanswered messages too, since time also passes for a process that was paused.
constexpr uint32_t kUnansweredForSilence = 5;

// After a refusal, a switch has this long to answer. A firewall's rule may last only a moment.
constexpr Duration kRefusalGrace = 300ms;
constexpr Duration kRefusalInterval = 10ms;
// Switches complete a job within a few round trips of each other. One that answers may be slower
// only because some rank probes a narrow path, or cannot reach it.
constexpr Duration kPatienceInSilence = 500ms;
constexpr Duration kPatienceWithAnswers = 2s;

// The new nonce is as secret as the old one.
uint64_t next_nonce(uint64_t nonce) {
  return (nonce * 0x9e3779b97f4a7c15 + 0x632be59bd9b4e019) | uint64_t{1} << 63;
}

// A job with a quorum does without a slow rank, and so should not need its aggregator.
uint16_t port_for_plans(const Settings& settings) {
  const auto& ranks = settings.rank_trees;
  const bool takes_parts = ranks && ranks->aggregator != nullptr &&
                           ranks->own.prefers_switches == 0 && settings.quorum.ranks == 0;
  return takes_parts ? ranks->own.port : 0;
}

}  // namespace

wire::Features offered_features(const Settings& settings) {
  return settings.rank_trees ? wire::kAllFeatures : wire::kAllFeatures & ~wire::kRankTrees;
}

bool is_usable(const wire::Admit& admit, uint32_t least_chunk_bytes, uint32_t most_chunk_bytes) {
  const wire::TreeParams& params = admit.params;
  if (params.key == 0 || admit.lease_ms == 0 || params.chunk_bytes < least_chunk_bytes ||
      params.chunk_bytes > most_chunk_bytes || (params.features & ~wire::kAllFeatures) != 0) {
    return false;
  }
  const uint32_t most_window = admit.uses_acks ? wire::kMaxAckedWindow : wire::kMaxWindow;
  return admit.is_from_controller ||
         (params.lanes != 0 && params.lanes <= wire::kMaxLanes &&
          std::has_single_bit(params.window) && params.window <= most_window &&
          (!admit.uses_acks || params.has(wire::kAcks)));
}

Membership::Membership(const Settings& settings, TreeSettings own, size_t tree, Time now)
    : settings_(&settings),
      own_(std::move(own)),
      tree_(static_cast<uint8_t>(tree)),
      heard_at_(now),
      probe_(std::in_place, own_.nonce, own_.max_chunk_bytes) {
  enter(State::kJoining, now);
}

Membership::Membership(const Settings& settings, size_t tree, const wire::RankPlan::Tree& place,
                       Time now)
    : settings_(&settings),
      own_(settings.trees.front()),
      tree_(static_cast<uint8_t>(tree)),
      needs_ranks_(place.needs_ranks),
      is_parent_a_rank_(place.parent_rank.has_value()),
      heard_at_(now),
      admit_(place.admit) {
  own_.endpoint = {place.parent_address, place.parent_port};
  own_.nonce = admit_.nonce;
  own_.rank = place.parent_rank.value_or(0);
  is_planned_ = true;
  if (settings.connector == nullptr) connection_ = Connection::kReady;
  enter(State::kAdmitted, now);
}

void Membership::rejoin(uint64_t run, uint32_t chunk_bytes, Time now) {
  disconnect();
  TreeSettings own = own_;
  own.nonce = next_nonce(own.nonce);
  *this = Membership(*settings_, std::move(own), tree_, now);
  run_ = run;
  least_chunk_bytes_ = chunk_bytes;
}

std::string Membership::far_end() const {
  if (is_parent_a_rank_) return fmt::format("the aggregator of rank {}", own_.rank);
  return role() == Role::kSwitch ? "the switch" : "the rendezvous";
}

// Rank 0 may start as late as any other.
Duration Membership::first_answer_timeout() const {
  return role() == Role::kRendezvous && pending_.challenge == 0 ? Duration::max()
                                                                : kFirstAnswerTimeout;
}

std::string_view Membership::why_no_answer() const {
  switch (is_parent_a_rank_ ? Role::kRank : role()) {
    case Role::kRendezvous:
      return refusals_.stands()
                 ? "its host says that the port is closed, so rank 0 has not started, or listens "
                   "elsewhere; check WEIR_RENDEZVOUS"
                 : "a firewall blocks that UDP port, or it is not the address of rank 0; check "
                   "WEIR_RENDEZVOUS";
    case Role::kOwnRendezvous:
      return "this process listens on that port, so the address is not its host's, or a firewall "
             "blocks it; check WEIR_RENDEZVOUS";
    case Role::kRank:
      return "a firewall or NAT keeps UDP from it; WEIR_RANK_PORTS can choose ports that are open";
    default:
      return "it is not running, or the path is blocked (try `weir doctor`)";
  }
}

void Membership::enter(State state, Time now) {
  state_ = state;
  entered_at_ = send_at_ = now;
  const Duration first = std::max(kFirstInterval, crowd_interval(settings_->world) / 4);
  interval_ = state == State::kAdmitted && is_whole_ ? longest_interval()
                                                     : std::min(first, longest_interval());
}

Duration Membership::longest_interval() const {
  Duration interval =
      std::min(std::max<Duration>(wire::kJoinInterval, crowd_interval(settings_->world)),
               settings_->timeout / 16);
  if (state_ == State::kAdmitted && is_whole_) {
    const Duration lease = std::chrono::milliseconds(admit_.lease_ms);
    interval =
        std::min<Duration>(wire::kHeartbeatInterval, std::min(lease, settings_->timeout) / 16);
  }
  return std::max(interval, kFirstInterval);
}

// The heartbeats of a large job could take most of a slow switch's time.
Duration Membership::overload_interval() const {
  if (!is_member() || settings_->world < kRanksOfACrowd) return {};
  const Duration lease = std::chrono::milliseconds(admit_.lease_ms);
  return std::min({(answer_delay_ - kPromptAnswer) * settings_->world / 4,
                   5 * crowd_interval(settings_->world), std::min(lease, settings_->timeout) / 8});
}

// An idle rank reads only at its deadlines, and would take an answer that has lain unread for slow.
Time Membership::answer_due(Time now) const {
  const Time due = asked_at_ + kPromptAnswer / 2;
  return settings_->world >= kRanksOfACrowd && unanswered_ != 0 && now < due ? due : kNever;
}

bool Membership::is_ready() const {
  return is_established() && is_whole_ && !is_probing() &&
         (unanswered_ < kUnansweredForDoubt || state_ == State::kLingering);
}

uint32_t Membership::path_chunk_bytes() const {
  uint32_t bytes = is_member() ? admit_.params.chunk_bytes : own_.max_chunk_bytes;
  // A path that carries no chunk at all is left to fail, so that the job's other trees still work.
  for (const uint32_t found :
       {probe_ && probe_->is_done() ? probe_->chunk_bytes() : 0U, uint32_t{status_.chunk_bytes}}) {
    if (found >= wire::kMinChunkBytes)
      bytes = std::min(bytes, found - found % wire::kChunkMultiple);
  }
  return bytes;
}

Duration Membership::patience() const {
  if (is_member()) return Duration::max();  // Its transport has a timeout of its own.
  if (state_ != State::kJoining || refusals_.stands()) return {};
  return pending_.challenge == 0 ? kPatienceInSilence : kPatienceWithAnswers;
}

Failure Membership::absence() const {
  const char* const why = refusals_.stands()        ? "is not running"
                          : pending_.challenge == 0 ? "did not answer"
                                                    : "did not hear from every rank";
  return {Cause::kSwitch, fmt::format("{} {}", where(), why), true};
}

void Membership::on_refusal(Time now) {
  const bool is_first = refusals_.on_refusal(now);
  if (is_closing() && refusals_.stands()) close();
  if (!is_first || !is_member()) return;
  send_at_ = now;
  interval_ = kRefusalInterval;
  answer_delay_ = {};
}

void Membership::skip_pause(Duration pause, Time now) {
  for (Time* start : {&entered_at_, &heard_at_, &asked_at_}) weir::skip_pause(*start, pause, now);
}

Channel::Place Membership::place(size_t lane) const {
  const uint32_t allowed = admit_.max_in_flight != 0 ? admit_.max_in_flight : wire::kMaxWindow;
  const uint32_t queued = std::min(own_.max_in_flight / admit_.params.lanes, own_.max_in_lane);
  return {.aggregator = endpoint(),
          .lane = static_cast<uint8_t>(lane),
          .rank = settings_->rank,
          .world = settings_->world,
          .limits = {queued, own_.may_fill_path ? allowed : std::min(allowed, queued),
                     own_.queued_if_slow},
          .train_bytes = own_.train_bytes,
          .is_rank_tree = role() == Role::kRank};
}

bool Membership::is_addressee(wire::Bytes datagram) const {
  return wire::nonce_of(datagram) == own_.nonce && state_ != State::kClosed;
}

std::optional<Failure> Membership::receive(wire::Bytes datagram, Time now) {
  if (!is_addressee(datagram)) return std::nullopt;
  heard_at_ = now;
  if (std::exchange(unanswered_, 0) != 0) {
    answer_delay_ = std::max(now - asked_at_, answer_delay_ * 3 / 4);
  }
  refusals_.on_heard(now);

  if (const unsigned version = wire::load<wire::Preamble>(datagram.data()).version;
      version != wire::kVersion) {
    state_ = State::kClosed;
    return Failure{Cause::kRefused,
                   fmt::format("{} speaks wire version {}, and this library speaks version {}",
                               where(), version, unsigned{wire::kVersion})};
  }
  if (const auto status = wire::parse<wire::Status>(datagram)) {
    status_ = *status;
    is_whole_ |= status->is_ready != 0 || status->plan != 0;
    if (is_closing() && status->may_leave != 0) state_ = State::kClosed;
  } else if (const auto abort = wire::parse<wire::Abort>(datagram)) {
    // A rank that has finished its calls has no use for a failure.
    if (state_ == State::kLingering || state_ == State::kLeaving) state_ = State::kClosed;
    if (!is_closing() && state_ != State::kClosed) return wire::failure_in(*abort);
  } else if (const auto pending = wire::parse<wire::Pending>(datagram)) {
    // Each rank that is still to come changes the challenge again, so a crowd's echoes wait.
    const bool is_early = pending->absent_count != 0 && settings_->world >= kRanksOfACrowd;
    const bool may_echo = !is_early && (state_ != State::kJoining || !is_probing());
    if (may_echo && pending->challenge != pending_.challenge) send_at_ = now;
    pending_ = *pending;
  } else if (const auto admit = wire::parse<wire::Admit>(datagram)) {
    if (state_ == State::kJoining) return on_admit(*admit, now);
  } else if (is_probing()) {
    probe_->receive(datagram);
    if (!is_probing() && state_ == State::kJoining) send_at_ = now;
  }
  return std::nullopt;
}

std::optional<Failure> Membership::on_admit(const wire::Admit& admit, Time now) {
  if (run_ != 0 && admit.params.chunk_bytes < least_chunk_bytes_) {
    return Failure{Cause::kRefused,
                   fmt::format("{} carries chunks of only {} bytes, and the job's have {}", where(),
                               admit.params.chunk_bytes, least_chunk_bytes_)};
  }
  if (!is_usable(admit, least_chunk_bytes_, own_.max_chunk_bytes) ||
      (admit.is_from_controller && (settings_->trees.size() > 1 || role() != Role::kSwitch))) {
    return Failure{Cause::kSwitch,
                   fmt::format("{} offered terms that this library cannot use", where())};
  }
  admit_ = admit;
  probe_.reset();
  is_whole_ = !admit.is_from_controller;
  if (connector() == nullptr || admit.is_from_controller) connection_ = Connection::kReady;
  enter(State::kAdmitted, now);
  return std::nullopt;
}

std::optional<Failure> Membership::silence(Time now) const {
  if (unanswered_ < kUnansweredForSilence) return std::nullopt;
  const std::string span = in_seconds(now - heard_at_);
  std::string reason;
  if (state_ == State::kJoining && pending_.challenge == 0) {
    reason = fmt::format("did not answer in {}: {}", span, why_no_answer());
  } else if (refusals_.stands()) {
    reason = "has stopped: its host says that its port is closed";
  } else {
    const bool is_past_lease =
        is_member() && now - heard_at_ >= std::chrono::milliseconds(admit_.lease_ms);
    reason = fmt::format("has been silent for {}: it stopped or is cut off or overloaded{}", span,
                         is_past_lease ? "; WEIR_LEASE can lengthen that lease" : "");
  }
  return Failure{Cause::kSwitch, fmt::format("{} {}", where(), reason), true};
}

// This runs outside receive(), which may not use the transport.
std::optional<Failure> Membership::connect(Time now) {
  Connector& connector = *settings_->connector;
  if (connection_ == Connection::kNone) connector.connect({endpoint(), admit_, is_planned_, tree_});
  const Connector::State state = connector.state(own_.nonce);
  using Kind = Connector::State::Kind;
  connection_ = state.kind == Kind::kConnected ? Connection::kReady : Connection::kConnecting;
  if (state.kind == Kind::kFailed) return Failure{Cause::kSwitch, state.failure, true};
  if (state.kind == Kind::kConnected || now - entered_at_ < settings_->timeout) return std::nullopt;
  return Failure{
      Cause::kTimeout,
      fmt::format("{} admitted this rank, but the transport could not connect to it in {}", where(),
                  in_seconds(settings_->timeout)),
      true};
}

void Membership::disconnect() {
  if (connection_ != Connection::kNone && connector() != nullptr && !admit_.is_from_controller) {
    settings_->connector->close(own_.nonce);
  }
  connection_ = Connection::kNone;
}

std::optional<Failure> Membership::check(Time now) {
  if (is_member() && connection_ != Connection::kReady) {
    // A rank that has finished its calls has no use for a failure.
    if (auto failure = connect(now); failure && state_ == State::kAdmitted) return failure;
  }
  if (state_ != State::kJoining && !is_member()) return std::nullopt;
  const bool is_joining = state_ == State::kJoining;
  const Duration limit =
      is_joining ? first_answer_timeout() : std::chrono::milliseconds(admit_.lease_ms);
  // A rank that joins waits out a refusal, since the switch may only be starting.
  // A host limits its refusals, so one may come late, when the switch has had its time already.
  const bool is_refused = !is_joining && refusals_.stands() &&
                          (now - refusals_.since() >= kRefusalGrace ||
                           now - heard_at_ >= wire::kHeartbeatInterval + 2 * kRefusalGrace);
  if (is_refused || now - heard_at_ >= limit) {
    auto failure = silence(now);
    if (failure && state_ != State::kLingering) return failure;
    if (failure) close();
  }
  if (is_joining && now - entered_at_ >= settings_->timeout) {
    return silence(now).value_or(join_timeout());
  }
  return std::nullopt;
}

Failure Membership::join_timeout() const {
  std::string reason =
      fmt::format("job '{}' did not form in {}: ", settings_->job, in_seconds(settings_->timeout));
  const size_t named = std::min<size_t>(pending_.absent_count, pending_.absent.size());
  for (size_t i = 0; i < named; ++i)
    reason += fmt::format("{}rank {}", i == 0 ? "" : ", ", pending_.absent[i]);
  if (pending_.absent_count > named)
    reason += fmt::format(" and {} more", pending_.absent_count - named);
  if (named != 0 && role() == Role::kRank) {
    reason += fmt::format(" did not reach {}: {}", where(), why_no_answer());
  } else if (named != 0) {
    reason += " never joined";
    if (role() == Role::kRendezvous && pending_.absent[0] == 0)
      reason += fmt::format("; {} may be another job's", where());
  } else {
    reason +=
        fmt::format("{}{}", where(),
                    pending_.challenge == 0 ? " did not answer" : " did not hear from every rank");
  }
  if (pending_.rank_is_taken != 0) {
    reason += fmt::format(
        "; a running job of this name already has a rank {}, so two processes may claim it",
        settings_->rank);
  }
  return {Cause::kTimeout, reason};
}

void Membership::linger(Time now) {
  if (state_ == State::kAdmitted) enter(State::kLingering, now);
}

void Membership::leave(uint16_t how, Time now) {
  leaving_ = how;
  if (is_member()) {
    enter(State::kLeaving, now);
    interval_ = std::max(interval_, kLeaveInterval);
  }
  if (state_ == State::kJoining) close();
}

void Membership::abort(const Failure& failure, Time now) {
  if (state_ == State::kClosed) return;
  failure_ = failure;
  enter(State::kAborting, now);
}

Time Membership::transmit(Link& any_link, const wire::Heartbeat& heartbeat, Time now) {
  Link& link = role() == Role::kRank ? any_link.to_ranks() : any_link;
  if (is_closing() && now - entered_at_ >= kLeaveTimeout) state_ = State::kClosed;
  if (!is_member()) disconnect();
  if (state_ == State::kClosed) return kNever;
  const Time probe_due = transmit_probe(link, now);
  if (now < send_at_) return std::min({send_at_, probe_due, answer_due(now)});

  // A message that finds the link full is soon tried again, but counts as unanswered only once.
  if (!send_message(link, heartbeat) && now - send_at_ < interval_) return now + kFirstInterval;
  if (unanswered_++ == 0) asked_at_ = now;
  send_at_ = now + std::max(interval_, overload_interval());
  interval_ = std::min(2 * interval_, longest_interval());
  return std::min({send_at_, probe_due, answer_due(now)});
}

Time Membership::transmit_probe(Link& link, Time now) {
  if (!is_probing() || is_closing()) return kNever;
  return probe_->transmit(
      [&](wire::Bytes echo) {
        return link.send_one(endpoint(), {echo, {}});
      },
      now);
}

bool Membership::send_message(Link& link, wire::Heartbeat heartbeat) const {
  const uint64_t nonce = own_.nonce;
  const auto send = [&](const auto& message) {
    return link.send_one(endpoint(), {wire::bytes_of(message), {}});
  };
  if (state_ == State::kAborting) return send(wire::abort_for(nonce, failure_));
  if (state_ != State::kJoining) {
    heartbeat.wants_fresh_status = state_ == State::kLingering ? 1 : 0;
    heartbeat.leaving = state_ == State::kLeaving ? leaving_ : 0;
    heartbeat.nonce = nonce;
    heartbeat.challenge = pending_.challenge;
    if (state_ == State::kAdmitted && newest_plan_ != 0 && status_.plan == 0) introduce_job(link);
    return send(heartbeat);
  }
  wire::Join join = make_join();
  // The echo completes the join, so it waits until the rank knows how large a chunk may be.
  if (is_probing()) join.challenge = 0;
  join.chunk_bytes =
      static_cast<uint16_t>(is_probing() ? own_.max_chunk_bytes : probe_->chunk_bytes());
  return send_join(link, join);
}

// The job must keep its terms.
void Membership::introduce_job(Link& link) const {
  wire::Join join = make_join();
  join.run = admit_.params.key;
  join.chunk_bytes = static_cast<uint16_t>(admit_.params.chunk_bytes);
  join.features = admit_.params.features;
  join.plan = newest_plan_;
  send_join(link, join);
}

wire::Join Membership::make_join() const {
  const bool is_listed = role() != Role::kRank;
  return {.world = settings_->world,
          .rank = settings_->rank,
          .nonce = own_.nonce,
          .challenge = pending_.challenge,
          .run = run_,
          .reproducible = settings_->reproducible,
          .trees = static_cast<uint8_t>(is_listed ? settings_->trees.size() : 1),
          .job = decltype(wire::Join::job)::from(settings_->job),
          .tree_index = is_listed ? tree_ : uint8_t{0},
          .aggregator_port = port_for_plans(*settings_),
          .features = offered_features(*settings_),
          .lease_ms = own_.lease_ms.value_or(settings_->lease_ms),
          .quorum = settings_->quorum};
}

bool Membership::send_join(Link& link, wire::Join join) const {
  wire::sign(join, own_.token.value_or(settings_->token));
  return link.send_one(endpoint(), {wire::bytes_of(join), {}});
}

}  // namespace weir::host
