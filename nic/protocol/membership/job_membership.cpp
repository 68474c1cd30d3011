#include "nic/protocol/membership/job_membership.hpp"

#include <algorithm>

#include "dataplane/base/text.hpp"

namespace weir::host {
namespace {

constexpr Duration kRejoinInterval = std::chrono::milliseconds(500);
// How long a job with no tree left waits for its controller to send more.
constexpr Duration kPlanTimeout = std::chrono::seconds(10);

}  // namespace

template <typename Visit>
void JobMembership::for_each_membership(Visit visit) {
  trees_.for_each([&](Tree& tree) { visit(tree.membership); });
  for (Membership& membership : trees_.leaving) visit(membership);
  if (controller_) visit(*controller_);
}

std::optional<wire::Failure> JobMembership::receive(wire::Bytes datagram, Time now) {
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
  if (const auto failure = tree.membership.receive(datagram, now)) {
    return on_failure(tree, *failure, now);
  }
  const auto status = wire::parse<wire::Status>(datagram);
  if (status && status->is_ready != 0 && !tree.membership.is_cut_off())
    progress_ = status->progress;
  regain_if_established(tree);
  if (!is_admitted()) admit_if_complete();
  return std::nullopt;
}

std::optional<wire::Failure> JobMembership::on_page(const wire::PlanPage& page, Time now) {
  if (is_ending_ || !fetcher_.on_page(page, now)) return std::nullopt;
  const auto plan = wire::from_pages(fetcher_.pages());
  const auto fits = [&](const wire::RankPlan::Tree& tree) {
    return is_usable(tree.admit, chunk_bytes_, chunk_bytes_) && !tree.admit.is_from_controller;
  };
  if (!plan || !std::ranges::all_of(plan->trees, fits)) {
    return wire::Failure{
        wire::Cause::kSwitch,
        fmt::format("the controller at {} sent a plan that this library cannot use",
                    to_string(controller_->endpoint()))};
  }
  for (const auto& tree : plan->trees) features_ &= tree.admit.params.features;
  trees_.add(fetcher_.version(), *plan, now);
  return std::nullopt;
}

// A job that can fail over survives the failure of one tree, and any failure to rejoin it.
std::optional<wire::Failure> JobMembership::on_failure(Tree& tree, const wire::Failure& failure,
                                                       Time now) {
  const bool was_rejoining = tree.loss().has_value();
  if (!is_admitted() || !can_fail_over() || !(failure.is_of_tree || was_rejoining)) {
    return wire::Failure{failure.cause, failure.reason};
  }
  tree.lose(failure, now);
  return std::nullopt;
}

// A switch that has restarted may offer fewer features than before.
void JobMembership::regain_if_established(Tree& tree) {
  if (!tree.membership.is_established()) return;
  tree.regain();
  features_ &= tree.membership.admit().params.features;
}

void JobMembership::admit_if_complete() {
  const std::vector<Tree>& trees = trees_.current()->trees;
  const auto is_established = [](const Tree& tree) { return tree.membership.is_established(); };
  if (!std::ranges::all_of(trees, is_established)) return;
  run_ = trees.front().membership.admit().params.key;
  chunk_bytes_ = wire::kMaxChunkBytes;
  for (const Tree& tree : trees) {
    chunk_bytes_ = std::min(chunk_bytes_, tree.membership.admit().params.chunk_bytes);
  }
  if (!trees.front().membership.admit().is_from_controller) return;
  controller_ = trees.front().membership;
  trees_.clear();
}

std::optional<wire::Failure> JobMembership::check(Time now) {
  if (is_ending_) return std::nullopt;
  std::optional<wire::Failure> fatal;
  trees_.for_each([&](Tree& tree) {
    if (fatal) return;
    if (const auto failure = tree.membership.check(now)) fatal = on_failure(tree, *failure, now);
    regain_if_established(tree);
  });
  if (fatal) return fatal;
  if (!is_admitted()) admit_if_complete();
  if (!is_admitted() || !can_fail_over()) return std::nullopt;
  if (!controller_) rejoin(now);

  if (!trees_.are_all_lost()) {
    had_trees_at_ = now;
    return std::nullopt;
  }
  auto failure = trees_.silence(now);
  const bool may_get_plan = controller_ && now - had_trees_at_ < kPlanTimeout;
  return may_get_plan && failure->cause != wire::Cause::kPeer ? std::nullopt : failure;
}

void JobMembership::rejoin(Time now) {
  if (now < rejoin_at_ || leaving_since_ != kNever) return;
  rejoin_at_ = now + kRejoinInterval;
  for (Tree& tree : trees_.current()->trees) {
    if (tree.membership.is_closed()) tree.membership.rejoin(run_, chunk_bytes_, now);
  }
}

Time JobMembership::transmit(Link& link, const wire::Progress& own, Time now) {
  wire::Heartbeat heartbeat{.progress = own, .plan = trees_.version()};
  if (const Plan* plan = controller_ ? trees_.current() : nullptr) {
    heartbeat.lost_trees =
        std::ranges::count_if(plan->trees, [&](const Tree& tree) { return !tree.is_usable(now); });
  }
  Time deadline = controller_ && !is_ending_ ? fetcher_.transmit(link, *controller_, now) : kNever;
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
  is_ending_ = all_are_done || !is_member || now - leaving_since_ >= settings_.timeout;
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
