#include "ctrl/jobs/local_job.hpp"

#include <algorithm>

#include "dataplane/base/text.hpp"

namespace weir::jobs {
namespace {

using aggregate::Verdict;
using wire::Cause;

// Aggregators send heartbeats only with their ticks, and a planned tree takes time to form.
constexpr Duration kLeastTreeLease = std::chrono::seconds(1);
// A child that is silent for longer has missed a heartbeat.
constexpr Duration kOverdue = wire::kHeartbeatInterval + std::chrono::milliseconds(50);
// At a time. One dead child ends the job, and many that are overdue mostly mean overload.
constexpr size_t kMostPings = 8;

void add_lane(const aggregate::Lane& lane, JobView& view) {
  // Read the later stages first, so that no count seems to overtake the one that it follows.
  const aggregate::LaneCounters& counters = lane.counters();
  const uint64_t released = counters.released.get();
  const uint64_t closed = std::max(released, counters.closed.get());
  const uint64_t opened = std::max(closed, counters.opened.get());
  view.slots_open += static_cast<uint32_t>(opened - closed);
  view.slots_held += static_cast<uint32_t>(closed - released);
  view.window = std::min(view.window, lane.window());
  view.borrowed_bytes += lane.borrowed_bytes();
  view.chunks_closed += closed;
  view.chunks_passed += counters.bypassed.get();
  view.bytes_in += counters.bytes_in.get();
  view.results_resent += counters.results_resent.get();
  view.chunks_requested += counters.chunks_requested.get();
}

wire::Failure explain(const aggregate::Fault& fault, const std::vector<Membership>& children) {
  if (fault.kind == aggregate::Fault::Kind::kMismatch) {
    return {Cause::kMismatch,
            fmt::format("ranks disagree on call {}: rank {} called {} and rank {} called {}",
                        fault.call.number + 1, fault.other_rank,
                        describe(fault.other_call, fault.other_params), fault.rank,
                        describe(fault.call, fault.params))};
  }
  const bool left = children[fault.child].state == Membership::State::kLeft;
  const std::string which =
      fault.call.kind == wire::CallKind::kSync ? "a call" : mention(fault.call);
  return {Cause::kPeer, fmt::format("rank {} {}, but {} needs it", fault.rank,
                                    left ? "left the job" : "died or exited", which)};
}

uint32_t users_calls(uint32_t count) { return wire::is_opening_call(count) ? 0 : count; }

// The children behind one port share its RX ring, so that their windows together cannot fill it.
uint32_t share_of_ring(const aggregate::TreeSpec& tree, uint16_t port, uint32_t ring) {
  constexpr uint32_t kLeastShare = 8;
  if (ring == 0) return 0;
  const auto sharers = static_cast<uint32_t>(std::ranges::count_if(
      tree.children, [&](const auto& each) { return each.path.port == port; }));
  return std::max(ring / sharers, kLeastShare);
}

// An aggregator leaves its parent once all its children have left.
uint16_t leaving_of(const Job& job) {
  if (!job.have_all_left()) return 0;
  const bool has_moved_on =
      std::ranges::count(job.children(), Membership::State::kMovedOn, &Membership::state) != 0;
  return has_moved_on ? wire::Heartbeat::kLeavesTree : wire::Heartbeat::kLeavesJob;
}

}  // namespace

void LocalJob::run(aggregate::TreeSpec spec, Time now) {
  context_.environment.log(fmt::format("job '{}' started: {} ranks, {}-byte chunks, a window of {}",
                                       name().name, spec.members().count, spec.params.chunk_bytes,
                                       spec.params.window));
  start(spec.params, context_.policy.lease, now);
  spec.secret = context_.environment.random();
  spec_ = std::move(spec);
  context_.by_key.emplace(spec_->params.key, this);
  ++context_.history.jobs_admitted;
  publish_if_attached(now);
  for (const Membership& child : children()) {
    if (child.is_active()) send_admit(child);
  }
}

void LocalJob::run(aggregate::TreeSpec spec, const Installation& installation, Time now) {
  note_ = installation.note;
  if (installation.parent) link_.emplace(context_.environment, installation, now);
  run(std::move(spec), now);
}

void LocalJob::fail(const wire::Failure& failure, Time now) {
  if (!failure.is_farewell)
    ++(is_running() ? context_.history.jobs_failed : context_.history.jobs_refused);
  release_tree();
  Job::fail(failure, now);
  update_parent(true, now);
}

void LocalJob::release_tree() {
  if (!spec_) return;
  context_.environment.disconnect(spec_->id);
  if (tree_) {
    context_.trees.withdraw(*tree_);
    add_traffic_to(context_.history);
    for (const auto& lane : tree_->lanes()) lane->release(context_.environment.slot_memory());
    tree_.reset();
  }
  context_.trees.release(*spec_);
  const auto [first, end] = context_.by_key.equal_range(spec_->params.key);
  context_.by_key.erase(
      std::find_if(first, end, [&](const auto& each) { return each.second == this; }));
  spec_.reset();
}

Verdict LocalJob::from_child(Membership& child, const wire::Path& path, wire::Bytes datagram,
                             Time now) {
  if (const auto heartbeat = wire::parse<wire::Heartbeat>(datagram)) {
    if (hear(child, path, datagram, now) || !child.is_awaited())
      on_heartbeat(child, *heartbeat, now);
  } else if (wire::parse<wire::Join>(datagram) && !child.is_awaited()) {
    hear(child, path, datagram, now);
    is_running() ? send_admit(child) : send_failure(child);
  } else if (const auto abort = parse_abort(datagram)) {
    on_abort(child, *abort, now);
  } else if (const auto status = wire::parse<wire::Status>(datagram)) {
    // An aggregator acknowledges our abort with a status.
    if (is_over() && status->may_leave != 0) child.state = Membership::State::kLeft;
  } else if (const auto request = wire::parse<wire::Connect>(datagram)) {
    return on_connect(child, path, *request);
  } else {
    return Verdict::kMalformed;
  }
  return Verdict::kTaken;
}

Verdict LocalJob::from_parent(wire::Bytes datagram, Time now) {
  if (const auto abort = parse_abort(datagram)) {
    link_->release();
    if (is_running()) fail(wire::failure_in(*abort), now);
    return Verdict::kTaken;
  }
  const bool was_ready = link_->status().is_ready != 0;
  const ParentLink::News news = link_->receive(datagram, now);
  if (news == ParentLink::News::kMustAnswer && is_running()) {
    tree_ ? update_parent(true, now) : publish_if_attached(now);
  } else if (news == ParentLink::News::kStatus) {
    progress_.set_own_lateness(link_->status().own);
    if (!was_ready && link_->status().is_ready != 0 && is_running()) announce_ready(now);
  }
  return news == ParentLink::News::kMalformed ? Verdict::kMalformed : Verdict::kTaken;
}

void LocalJob::on_refusal(Membership* child, Time now) {
  if (child != nullptr) {
    child->refusals.on_refusal(now);
  } else {
    link_->on_refusal(now);
  }
}

void LocalJob::on_refusal(const wire::Refusal& refusal, const wire::Endpoint& peer, Time now) {
  if (link_ && peer.address == link_->parent().endpoint.address &&
      static_cast<uint16_t>(peer.port - link_->parent().endpoint.port) < spec_->params.lanes) {
    on_refusal(nullptr, now);
  } else if (refusal.child < children().size() && refusal.tree == spec_->tree_of(refusal.child)) {
    on_refusal(&children()[refusal.child], now);
  }
}

void LocalJob::on_heartbeat(Membership& child, const wire::Heartbeat& heartbeat, Time now) {
  progress_.record(index_of(child), heartbeat);
  const bool attaches = child.is_awaited();
  if (attaches) child.state = Membership::State::kActive;
  if (!is_running()) return send_failure(child);

  if (attaches) {
    aggregate::Child& entry = spec_->children[index_of(child)];
    entry.path = child.path;
    if (child.is_aggregator) entry.tree = heartbeat.tree;
    publish_if_attached(now);
  }
  if (heartbeat.leaving == wire::Heartbeat::kLeavesTree) {
    child.state = Membership::State::kMovedOn;
  } else if (heartbeat.leaving != 0) {
    mark_gone(child, Membership::State::kLeft);
  }
  send_status(child, heartbeat, now);
  if (tree_ && child.is_active()) announce_epoch(child, heartbeat);
  if (heartbeat.wants_fresh_status != 0 || heartbeat.leaving != 0) update_parent(true, now);
}

// Lanes announce an epoch at once, but NAT may have changed the address of a child that is idle.
void LocalJob::announce_epoch(const Membership& child, const wire::Heartbeat& heartbeat) const {
  const wire::Epoch epoch = tree_->lanes().front()->epoch();
  if (child.version == 1 || epoch <= wire::Epoch{heartbeat.attempt, heartbeat.recovery_tree})
    return;
  const uint16_t index = index_of(child);
  context_.environment.send(child.path, 0,
                            wire::encode({.type = wire::Type::kNewEpoch,
                                          .tree = spec_->tree_of(index),
                                          .child = index,
                                          .key = spec_->params.key,
                                          .epoch = epoch,
                                          .sequence = spec_->params.first_sequence,
                                          .completions = spec_->params.first_sequence}));
}

Verdict LocalJob::on_connect(const Membership& child, const wire::Path& path,
                             const wire::Connect& request) {
  if (child.is_aggregator) return Verdict::kMalformed;
  if (!is_running()) return Verdict::kUnknownJob;
  // In an installed tree, the request may overtake the heartbeat that attaches the rank.
  const wire::Path& own = child.is_awaited() ? path : child.path;
  wire::Connected answer = context_.environment.connect(*spec_, index_of(child), own, request);
  answer.lane = request.lane;
  answer.nonce = request.nonce;
  answer.attempt = request.attempt;
  // Each of a rank's threads connects its own lanes, from a UDP port of its own.
  wire::Path back = own;
  if (path.remote.address == own.remote.address) back.remote.port = path.remote.port;
  context_.environment.send_message(back, child.version, answer);
  return Verdict::kTaken;
}

void LocalJob::on_fault(const aggregate::Fault& fault, Time now) {
  if (!spec_ || spec_->id != fault.tree || spec_->params.key != fault.key) return;
  wire::Failure failure = explain(fault, children());
  // A rank that has finished leaves after a while, if a silent one keeps the rest from finishing.
  const wire::Progress progress = progress_.summary(now);
  const std::chrono::milliseconds silence(progress.silent_ms);
  if (failure.cause == Cause::kPeer && progress.quietest_rank != wire::kEveryRank &&
      silence >= wire::kNotableSilence) {
    failure.reason += fmt::format("; rank {} has been silent for {}", progress.quietest_rank,
                                  in_seconds(silence));
  }
  fail(failure, now);
}

void LocalJob::on_port_closed(uint16_t port) {
  for (Membership& child : children()) {
    if (is_running() && child.is_active() && child.path.port == port)
      mark_gone(child, Membership::State::kDisconnected);
  }
}

void LocalJob::mark_gone(Membership& child, Membership::State how) {
  child.state = how;
  if (tree_) tree_->mark_gone(index_of(child));
}

void LocalJob::tick(Time now) {
  if (const auto failure = is_running() ? check_children(now) : std::nullopt) fail(*failure, now);
  if (is_running()) ping_quietest(now);
  if (tree_) tree_->trim(now);
  if (tree_) progress_.sample(tree_->lanes().front()->sampler(), now);
  update_parent(false, now);
}

std::optional<wire::Failure> LocalJob::check_children(Time now) {
  const auto failure = [](const Membership& child, std::string reason) {
    return wire::Failure{child.is_aggregator ? Cause::kSwitch : Cause::kPeer, std::move(reason),
                         true};
  };
  const Membership* expired = nullptr;
  for (const Membership& child : children()) {
    if (child.is_gone()) continue;
    if (is_dead(child.refusals, child.heard_at, now)) {
      return failure(child, describe_death(child.describe()));
    }
    const Duration silence = now - child.heard_at;
    if (silence >= lease_of(child) && (expired == nullptr || child.heard_at < expired->heard_at)) {
      expired = &child;
    }
  }
  if (expired == nullptr) return std::nullopt;
  return failure(*expired, describe_silence(expired->describe(), lease_of(*expired)));
}

void LocalJob::ping_quietest(Time now) {
  if (now - pinged_at_ < kLongestTickGap) return;
  pinged_at_ = now;
  std::vector<const Membership*> overdue;
  for (const Membership& child : children()) {
    if (child.is_active() && now - child.heard_at >= kOverdue) overdue.push_back(&child);
  }
  std::ranges::sort(overdue, {}, &Membership::heard_at);
  overdue.resize(std::min(overdue.size(), kMostPings));
  for (const Membership* child : overdue) {
    const uint16_t index = index_of(*child);
    send(*child,
         wire::Ping{.tree = spec_->tree_of(index), .child = index, .key = spec_->params.key});
  }
}

Duration LocalJob::lease_of(const Membership& child) const {
  return child.is_aggregator || child.is_awaited() ? std::max(lease(), kLeastTreeLease) : lease();
}

void LocalJob::skip_pause(Duration pause, Time now) {
  Job::skip_pause(pause, now);
  if (link_) link_->skip_pause(pause, now);
}

void LocalJob::send_admit(const Membership& child) const {
  const uint16_t port = spec_->children[index_of(child)].path.port;
  send(child, wire::Admit{.tree = spec_->id,
                          .child = index_of(child),
                          .nonce = child.nonce,
                          .params = spec_->params,
                          .lease_ms = in_ms(lease()),
                          .member = spec_->children[index_of(child)].members.first,
                          .max_in_flight = share_of_ring(
                              *spec_, port, context_.environment.receive_packets(port))});
}

void LocalJob::send_status(const Membership& child, const wire::Heartbeat& heartbeat, Time now) {
  wire::Status status = link_ ? link_->status_for_children(now)
                              : progress_.status(heartbeat.wants_fresh_status != 0, now);
  if (!link_) status.is_ready = tree_ ? 1 : 0;
  status.own = progress_.lateness_of(index_of(child));
  status.may_leave = heartbeat.leaving != 0 ? 1 : 0;
  status.nonce = child.nonce;
  send(child, status);
}

void LocalJob::publish_if_attached(Time now) {
  if (link_) spec_->parent = link_->prepare(now);
  if ((link_ && !spec_->parent) || !std::ranges::all_of(children(), &Membership::is_active)) return;
  if (link_) link_->attach(now);
  tree_ = context_.trees.publish(*spec_);
  if (note_ && !link_) announce_ready(now);
  update_parent(true, now);
}

// Tell the children at once. Otherwise each level of the tree would wait for its next heartbeat.
void LocalJob::announce_ready(Time now) {
  for (const Membership& child : children()) {
    if (child.is_active()) send_status(child, {}, now);
  }
}

void LocalJob::update_parent(bool is_urgent, Time now) {
  if (!link_ || link_->is_released()) return;
  if (!is_running()) {
    link_->send(failure());
  } else if (const auto lost = link_->check(std::max(lease(), kLeastTreeLease), now)) {
    fail(*lost, now);
  } else if (tree_) {
    const wire::Epoch epoch = tree_->lanes().front()->epoch();
    link_->send(wire::Heartbeat{.wants_fresh_status = is_urgent,
                                .leaving = leaving_of(*this),
                                .progress = progress_.summary(now),
                                .tree = spec_->id,
                                .attempt = epoch.attempt,
                                .recovery_tree = epoch.recovery_tree,
                                .latest = progress_.latest_rank()});
  } else if (!is_urgent) {
    publish_if_attached(now);
  }
}

bool LocalJob::can_be_forgotten() const {
  return have_all_left() && (!link_ || !link_->has_path() || link_->is_released());
}

JobView LocalJob::view(Time now) const {
  JobView view{.id = id(),
               .name = name().name,
               .tenant = name().tenant->name,
               .state = JobView::State::kFailed,
               .failure = failure().reason,
               .world = static_cast<uint16_t>(children().size())};
  for (const Membership& child : children()) {
    const uint16_t index = index_of(child);
    const wire::Progress& progress = progress_.progress_of(index);
    view.ranks.push_back({child.rank, child.path, child.is_gone(), now - child.heard_at,
                          users_calls(progress.calls_started), users_calls(progress.calls_finished),
                          child.is_aggregator, progress_.lateness_of(index)});
    const auto waits = [&](const auto& lane) { return lane->waits_for(index); };
    if (tree_ ? std::ranges::any_of(tree_->lanes(), waits) : child.is_awaited()) {
      view.waiting_for.push_back(child.rank);
    }
  }
  if (link_) view.parent = link_->parent().endpoint;
  if (!spec_) return view;

  const wire::TreeParams& params = spec_->params;
  view.state = tree_ ? JobView::State::kRunning : JobView::State::kForming;
  view.world = spec_->world();
  view.reproducible = params.reproducible;
  view.wire_version = params.version;
  view.chunk_bytes = params.chunk_bytes;
  view.window = params.window;
  view.lanes = params.lanes;
  view.memory_bytes = context_.trees.bytes_for(*spec_);
  view.slots = 2 * params.window * params.lanes;
  if (!tree_) return view;
  for (const auto& lane : tree_->lanes()) add_lane(*lane, view);
  return view;
}

void LocalJob::add_traffic_to(Totals& totals) const {
  // The destructor calls this, perhaps after the tenant has gone, so it cannot use view().
  if (!tree_) return;
  JobView own;
  for (const auto& lane : tree_->lanes()) add_lane(*lane, own);
  totals.bytes_in += own.bytes_in;
  totals.chunks_closed += own.chunks_closed;
  totals.results_resent += own.results_resent;
  totals.chunks_requested += own.chunks_requested;
}

std::optional<InstalledTree> LocalJob::installed_tree() const {
  if (!note_ || !spec_) return std::nullopt;
  return InstalledTree{spec_->params.key,
                       {id(), spec_->id, in_ms(lease())},
                       name().name,
                       !link_,
                       context_.trees.bytes_for(*spec_),
                       *note_};
}

}  // namespace weir::jobs
