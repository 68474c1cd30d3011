#include "nic/protocol/membership/job_membership.hpp"

#include <algorithm>
#include <utility>

#include "dataplane/base/pause.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/wire/weir/refusal.hpp"

namespace weir::host {
namespace {

constexpr Duration kRejoinInterval = std::chrono::milliseconds(500);
// A switch logs each job that it refuses.
constexpr Duration kRejoinIntervalAfterRefusal = std::chrono::seconds(5);
// In chunks, for all ranks' trees together. Each alone would fill a slow link's queue.
constexpr size_t kQueuedOnASlowLink = 64;

}  // namespace

template <typename Visit>
void JobMembership::for_each_membership(Visit visit) {
  trees_.for_each([&](Tree& tree) { visit(tree.membership); });
  for (Membership& membership : trees_.leaving) visit(membership);
  if (controller_) visit(*controller_);
}

std::optional<wire::Failure> JobMembership::receive(wire::Bytes datagram, Time now) {
  if (const auto refusal = wire::parse<wire::Refusal>(datagram)) {
    on_refusal(refusal->secret, now);
    return std::nullopt;
  }
  for (Membership& membership : trees_.leaving) membership.receive(datagram, now);
  if (controller_ && controller_->is_addressee(datagram)) {
    if (const auto page = wire::parse<wire::PlanPage>(datagram)) return on_page(*page, now);
    const auto failure = controller_->receive(datagram, now);
    return failure && !failure->is_of_tree ? failure : std::nullopt;
  }
  Tree* addressee = nullptr;
  trees_.for_each([&](Tree& tree) {
    if (tree.membership.is_addressee(datagram)) addressee = &tree;
  });
  return addressee != nullptr ? receive(*addressee, datagram, now) : std::nullopt;
}

std::optional<wire::Failure> JobMembership::receive(Tree& tree, wire::Bytes datagram, Time now) {
  const auto abort = wire::parse<wire::Abort>(datagram);
  has_heard_farewell_ |= abort && abort->is_farewell != 0 && tree.membership.needs_ranks();
  if (const auto failure = tree.membership.receive(datagram, now)) {
    return on_failure(tree, *failure, now);
  }
  const auto status = wire::parse<wire::Status>(datagram);
  if (status && status->is_ready != 0 && !tree.membership.is_cut_off()) {
    // A rank that stops takes its aggregator along, whose last report still shows it alive. In the
    // ranks' own trees, each root hears every rank.
    const bool may_be_stale =
        tree.membership.needs_ranks() && !tree.is_rank_tree() &&
        std::ranges::any_of(trees_.rank_trees, &Membership::is_ready, &Tree::membership);
    if (!may_be_stale) progress_ = status->progress;
  }
  regain_if_established(tree);
  if (!is_admitted()) admit_if_complete(now);
  return std::nullopt;
}

void JobMembership::on_refusal(uint64_t secret, Time now) {
  for_each_membership([&](Membership& membership) {
    if (membership.has_secret(secret)) membership.on_refusal(now);
  });
}

std::optional<wire::Failure> JobMembership::on_page(const wire::PlanPage& page, Time now) {
  if (is_ending_ || !fetcher_.on_page(page, now)) return std::nullopt;
  const auto plan = wire::from_pages(fetcher_.pages());
  const uint32_t planned_bytes = controller_->admit().params.chunk_bytes;
  const auto fits = [&](const wire::RankPlan::Tree& tree) {
    return is_usable(tree.admit, planned_bytes, planned_bytes) && !tree.admit.is_from_controller;
  };
  if (!plan || !std::ranges::all_of(plan->trees, fits)) {
    return wire::Failure{
        wire::Cause::kSwitch,
        fmt::format("the controller at {} sent a plan that this library cannot use",
                    to_string(controller_->endpoint()))};
  }
  for (const auto& tree : plan->trees) features_ &= tree.admit.params.features;
  trees_.add(fetcher_.version(), *plan, phase_ == Phase::kAdmitted, now);
  return std::nullopt;
}

// A job that can fail over survives the failure of one tree, and any failure to rejoin it.
std::optional<wire::Failure> JobMembership::on_failure(Tree& tree, const wire::Failure& failure,
                                                       Time now) {
  const bool was_rejoining = tree.loss() || (tree.is_rank_tree() && !tree.membership.is_member());
  if (!can_fail_over() || !(failure.is_of_tree || was_rejoining)) {
    return wire::Failure{failure.cause, failure.reason};
  }
  if (failure.cause == wire::Cause::kRefused && !tree.is_rank_tree())
    rejoin_at_ = now + kRejoinIntervalAfterRefusal;
  tree.lose(failure, now);
  // A rendezvous that the lost rank had left would never miss it, and keep this rank waiting.
  if (!settings_.has_switches() && failure.cause == wire::Cause::kPeer) lose_switches(failure, now);
  return std::nullopt;
}

// A switch that has restarted may offer fewer features than before.
void JobMembership::regain_if_established(Tree& tree) {
  if (!tree.membership.is_established()) return;
  tree.regain();
  features_ &= tree.membership.admit().params.features;
}

// Once one switch has admitted the job, the others get a little longer. The rest count as lost.
void JobMembership::admit_if_complete(Time now) {
  std::vector<Tree>& trees = trees_.current()->trees;
  const auto is_established = [](const Tree& tree) { return tree.membership.is_established(); };
  if (std::ranges::none_of(trees, is_established)) return;
  first_admitted_at_ = std::min(first_admitted_at_, now);
  const auto is_awaited = [&](const Tree& tree) {
    return !is_established(tree) && now - first_admitted_at_ < tree.membership.patience();
  };
  if (std::ranges::any_of(trees, is_awaited)) return;

  has_roster_ = has_roster();
  phase_ = Phase::kAgreed;
  had_trees_at_ = now;
  for (Tree& tree : trees) {
    // Chunks that fit the route to an absent switch let the job use that one later.
    if (const uint32_t bytes = tree.membership.path_chunk_bytes(); bytes >= wire::kMinChunkBytes) {
      terms_.chunk_bytes = std::min(terms_.chunk_bytes, bytes);
    }
    if (is_established(tree)) {
      terms_.add_key(tree.membership.admit().params.key);
      lease_ms_ = std::max(lease_ms_, tree.membership.admit().lease_ms);
    } else {
      phase_ = Phase::kProposed;
      if (!tree.loss()) tree.lose(tree.membership.absence(), now);
    }
  }
  if (!trees.front().membership.admit().is_from_controller) return;
  phase_ = Phase::kAdmitted;
  controller_ = trees.front().membership;
  // A rank's tree would add floats in another grouping than the controller's.
  has_roster_ &= !settings_.reproducible;
  trees_.clear();
}

void JobMembership::join_ranks(const Roster& roster, Time now) {
  const std::vector<uint16_t> roots = choose_roots(roster);
  trees_.may_split = std::ranges::none_of(roster, &RosterEntry::prefers_switches);
  TreeSettings tree = settings_.rank_trees->each;
  tree.role = Role::kRank;
  // The trees share one receive buffer.
  const uint64_t buffer_bytes =
      uint64_t{tree.max_in_flight} * std::min(tree.max_chunk_bytes, chunk_bytes());
  tree.max_in_flight =
      static_cast<uint32_t>(buffer_bytes / chunk_bytes() / std::max<size_t>(roots.size(), 1));
  tree.max_chunk_bytes = chunk_bytes();
  tree.lease_ms = lease_ms_;
  for (const uint16_t root : roots) {
    const size_t index = trees_.rank_trees.size();
    tree.queued_if_slow = std::max<uint32_t>(kQueuedOnASlowLink / roots.size(), 4);
    tree.rank = root;
    tree.endpoint =
        aggregator_of(roster, root, settings_.rank, settings_.trees[0].endpoint.address);
    tree.token = roster[root].token();
    tree.nonce += 2;
    Membership membership(settings_, tree, index, now);
    membership.rejoin(terms_.run_name(), chunk_bytes(), now);
    trees_.rank_trees.emplace_back(std::move(membership), trees_.groups, rank_label(index), 1);
  }
}

void JobMembership::lose_switches(const wire::Failure& failure, Time now) {
  trees_.for_each([&](Tree& tree) {
    if (!tree.is_rank_tree()) tree.lose(failure, now);
  });
}

const Terms& JobMembership::propose_terms() {
  if (phase_ != Phase::kAdmitted) return terms_;
  phase_ = Phase::kProposed;
  trees_.for_each([&](const Tree& tree) {
    if (!tree.membership.is_member()) return;
    terms_.chunk_bytes = std::min(terms_.chunk_bytes, tree.membership.path_chunk_bytes());
  });
  return terms_;
}

void JobMembership::agree(const Terms& terms) {
  if (std::exchange(phase_, Phase::kAgreed) == Phase::kAgreed) return;
  // Another rank's proposal came from the network.
  const uint32_t bytes = std::clamp(terms.chunk_bytes, wire::kMinChunkBytes, terms_.chunk_bytes);
  terms_ = {bytes - bytes % wire::kChunkMultiple, terms.run};
}

void JobMembership::skip_pause(Duration pause, Time now) {
  for_each_membership([&](Membership& membership) { membership.skip_pause(pause, now); });
  for (Time* start : {&first_admitted_at_, &had_trees_at_, &leaving_since_}) {
    weir::skip_pause(*start, pause, now);
  }
}

std::optional<wire::Failure> JobMembership::check(bool has_calls, Time now) {
  if (is_ending_) return std::nullopt;
  std::optional<wire::Failure> fatal;
  trees_.for_each([&](Tree& tree) {
    if (fatal) return;
    const auto failure = tree.membership.check(now);
    if (failure && !may_yet_answer(tree, now)) fatal = on_failure(tree, *failure, now);
    regain_if_established(tree);
  });
  if (fatal) return fatal;
  if (!is_admitted()) admit_if_complete(now);
  return can_fail_over() ? check_trees(has_calls, now) : std::nullopt;
}

// While the job forms at another switch, a silent one may still come.
bool JobMembership::may_yet_answer(const Tree& tree, Time now) const {
  const auto answers = [&](const Tree& each) {
    return !each.loss() && !each.membership.silence(now);
  };
  return !is_admitted() && !tree.membership.is_member() && !answers(tree) &&
         std::ranges::any_of(trees_.current()->trees, answers);
}

// A job with no tree left waits for its controller's next plan, for a lease since one last worked.
std::optional<wire::Failure> JobMembership::check_trees(bool has_calls, Time now) {
  if (has_terms()) rejoin(now);
  trees_.for_each([&](const Tree& tree) {
    if (tree.membership.is_ready() && !tree.membership.is_cut_off()) had_trees_at_ = now;
  });
  // A rank that has finished its calls has no use for a failure.
  if (leaving_since_ != kNever || !trees_.are_all_lost()) return std::nullopt;
  // As with a switch, a rank that has left fails only a call that needs it.
  if (!has_calls && has_heard_farewell_) return std::nullopt;
  auto failure = trees_.silence(now);
  const bool may_get_plan =
      controller_ && now - had_trees_at_ < std::chrono::milliseconds(controller_->admit().lease_ms);
  return may_get_plan && failure->cause != wire::Cause::kPeer ? std::nullopt : failure;
}

void JobMembership::rejoin(Time now) {
  if (now < rejoin_at_ || leaving_since_ != kNever) return;
  rejoin_at_ = now + kRejoinInterval;
  trees_.for_each([&](Tree& tree) {
    // A controller replaces the trees that it has planned.
    if (tree.membership.is_closed() && (!controller_ || tree.is_rank_tree()))
      tree.membership.rejoin(terms_.run_name(), chunk_bytes(), now);
  });
}

Time JobMembership::transmit(Link& link, const wire::Progress& own, wire::Epoch epoch, Time now) {
  wire::Heartbeat heartbeat{.progress = own,
                            .plan = trees_.version(),
                            .attempt = epoch.attempt,
                            .recovery_tree = epoch.recovery_tree};
  if (const Plan* plan = controller_ ? trees_.current() : nullptr) {
    // A standby tree that is lost costs no speed.
    heartbeat.lost_trees = std::ranges::count_if(plan->trees, [&](const Tree& tree) {
      return tree.planned_share() != 0 && !tree.is_usable(now);
    });
  }
  Time deadline = controller_ && !is_ending_ ? fetcher_.transmit(link, *controller_, now) : kNever;
  if (controller_) controller_->hear_of_plan(fetcher_.version());
  for_each_membership([&](Membership& membership) {
    deadline = std::min(deadline, membership.transmit(link, heartbeat, now));
  });
  std::erase_if(trees_.leaving, [](const Membership& each) { return each.is_closed(); });
  return deadline;
}

void JobMembership::leave(uint32_t calls_finished, Time now) {
  if (is_ending_) return;
  if (leaving_since_ == kNever) leaving_since_ = now;
  const bool all_are_done = progress_.slowest_rank != wire::kEveryRank &&
                            !wire::precedes(progress_.calls_finished, calls_finished);
  bool is_member = false;
  for_each_membership([&](const Membership& each) { is_member |= each.is_member(); });
  is_ending_ = all_are_done || has_heard_farewell_ || !is_member ||
               now - leaving_since_ >= settings_.timeout;
  for_each_membership([&](Membership& membership) {
    if (is_ending_) {
      membership.leave(wire::Heartbeat::kLeavesJob, now);
    } else {
      // This includes a membership that began since, whose failure must not become this rank's.
      membership.linger(now);
    }
  });
  if (is_ending_) trees_.close_channels();
}

void JobMembership::abort(const wire::Failure& failure, Time now) {
  is_ending_ = true;
  trees_.close_channels();
  for_each_membership([&](Membership& membership) { membership.abort(failure, now); });
}

void JobMembership::close() {
  for_each_membership([](Membership& membership) { membership.close(); });
}

bool JobMembership::is_closed() const {
  return is_ending_ && trees_.are_all_closed() && (!controller_ || controller_->is_closed());
}

}  // namespace weir::host
