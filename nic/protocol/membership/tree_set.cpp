#include "nic/protocol/membership/tree_set.hpp"

#include <algorithm>

#include "dataplane/base/text.hpp"

namespace weir::host {
namespace {

using namespace std::chrono_literals;
using wire::Cause;
using wire::Failure;
using State = Membership::State;

constexpr Duration kLinger = 2s;
constexpr Duration kRejoinInterval = 500ms;
// How long a job with no tree left waits for its controller to send more.
constexpr Duration kPlanPatience = 10s;

// A rank that has died explains every loss. Otherwise each tree has its own story.
Failure no_tree_left(const std::vector<Failure>& losses) {
  std::string reasons;
  for (const Failure& loss : losses) {
    if (loss.cause == Cause::kPeer || losses.size() == 1) return {loss.cause, loss.reason};
    if (reasons.find(loss.reason) == std::string::npos) {
      reasons += fmt::format("{}{}", reasons.empty() ? "" : "; ", loss.reason);
    }
  }
  return {Cause::kSwitch, "no tree is left: " + reasons};
}

// A failure, if every tree is lost, silent or cut off.
std::optional<Failure> silence_of(const Plan& plan, Time now) {
  std::vector<Failure> losses;
  for (const Tree& tree : plan.trees) {
    auto loss = tree.loss() ? tree.loss() : tree.membership.silence(now);
    if (!loss && tree.membership.is_cut_off()) {
      loss = {Cause::kSwitch,
              explain_path({{Stall::Kind::kCutOff}, tree.membership.endpoint()}, {})};
    }
    if (!loss) return std::nullopt;
    losses.push_back(*loss);
  }
  return no_tree_left(losses);
}

}  // namespace

template <typename Self, typename Visit>
void Forest::for_each_membership(Self& self, Visit visit) {
  for (auto& [version, plan] : self.plans_) {
    for (auto& tree : plan.trees) visit(tree.membership);
  }
  for (auto& membership : self.retired_) visit(membership);
  if (self.controller_) visit(*self.controller_);
}

Forest::Forest(const Settings& settings, Time now) : settings_(settings) {
  Plan& plan = plans_[kOwnPlan];
  for (size_t index = 0; index < settings.trees.size(); ++index) {
    plan.trees.emplace_back(Membership(settings, index, now), label_of(kOwnPlan, index), 1);
  }
}

Plan* Forest::find(uint32_t version) {
  const auto found = plans_.find(version);
  return found == plans_.end() ? nullptr : &found->second;
}

const Plan* Forest::current() const {
  const auto found = plans_.find(version_);
  return found == plans_.end() ? nullptr : &found->second;
}

std::optional<Failure> Forest::receive(wire::Bytes datagram, Time now) {
  for (Membership& membership : retired_) membership.receive(datagram, now);
  if (controller_ && controller_->is_addressee(datagram)) {
    if (const auto page = wire::parse<wire::PlanPage>(datagram)) return on_page(*page, now);
    const auto failure = controller_->receive(datagram, now);
    return failure && !failure->is_of_tree ? failure : std::nullopt;
  }
  for (auto& [version, plan] : plans_) {
    for (Tree& tree : plan.trees) {
      if (!tree.membership.is_addressee(datagram)) continue;
      if (const auto failure = tree.membership.receive(datagram, now))
        return on_failure(tree, *failure, now);
      const auto status = wire::parse<wire::Status>(datagram);
      if (status && status->is_ready != 0 && !tree.membership.is_cut_off())
        standing_ = status->standing;
      if (tree.membership.has_seat()) tree.regain();
      if (chunk_bytes_ == 0) note_admissions();
      return std::nullopt;
    }
  }
  return std::nullopt;
}

std::optional<Failure> Forest::on_failure(Tree& tree, const Failure& failure, Time now) {
  const bool was_rejoining = tree.loss().has_value();
  if (chunk_bytes_ == 0 || !can_fail_over() || !(failure.is_of_tree || was_rejoining)) {
    return Failure{failure.cause, failure.reason};
  }
  tree.lose(failure, now);
  return std::nullopt;
}

void Forest::note_admissions() {
  std::vector<Tree>& trees = plans_[kOwnPlan].trees;
  if (!std::ranges::all_of(trees, [](const Tree& tree) { return tree.membership.has_seat(); }))
    return;
  run_ = trees.front().membership.admit().key;
  chunk_bytes_ = wire::kMaxChunkBytes;
  for (const Tree& tree : trees)
    chunk_bytes_ = std::min<uint32_t>(chunk_bytes_, tree.membership.admit().chunk_bytes);
  if (trees.front().membership.admit().lanes != 0) return;
  controller_ = trees.front().membership;
  plans_.clear();
  version_ = 0;
}

std::optional<Failure> Forest::check(Time now) {
  if (is_ending_) return std::nullopt;
  for (auto& [version, plan] : plans_) {
    for (Tree& tree : plan.trees) {
      const auto failure = tree.membership.check(now);
      if (auto fatal = failure ? on_failure(tree, *failure, now) : std::nullopt) return fatal;
    }
  }
  if (chunk_bytes_ == 0 || !can_fail_over()) return std::nullopt;
  if (!controller_) rejoin(now);
  return check_trees_left(now);
}

std::optional<Failure> Forest::check_trees_left(Time now) {
  const auto has_a_seat = [](const auto& entry) {
    return std::ranges::any_of(entry.second.trees, [](const Tree& tree) { return !tree.loss(); });
  };
  if (plans_.empty() || std::ranges::any_of(plans_, has_a_seat)) {
    had_trees_at_ = now;
    return std::nullopt;
  }
  auto failure = silence_of(current() != nullptr ? *current() : plans_.begin()->second, now);
  if (controller_ && failure->cause != Cause::kPeer && now - had_trees_at_ < kPlanPatience)
    return std::nullopt;
  return failure;
}

void Forest::rejoin(Time now) {
  if (now < rejoin_at_ || leaving_since_ != kNever) return;
  rejoin_at_ = now + kRejoinInterval;
  for (Tree& tree : current()->trees) {
    if (tree.membership.state() == State::kClosed) tree.membership.rejoin(run_, chunk_bytes_, now);
  }
}

Time Forest::transmit(Link& link, const wire::Standing& own, Time now) {
  wire::Heartbeat news{.standing = own, .plan = version_};
  if (const Plan* plan = controller_ ? current() : nullptr) {
    news.lost_trees =
        std::ranges::count_if(plan->trees, [&](const Tree& tree) { return !tree.is_usable(now); });
  }
  Time deadline = controller_ ? fetch(link, now) : kNever;
  for_each_membership(*this, [&](Membership& membership) {
    deadline = std::min(deadline, membership.transmit(link, news, now));
  });
  std::erase_if(retired_, [](const Membership& each) { return each.state() == State::kClosed; });
  return deadline;
}

Tree* Forest::tree_with_key(uint64_t key) {
  for (auto& [version, plan] : plans_) {
    for (Tree& tree : plan.trees) {
      if (tree.membership.admit().key == key && tree.membership.has_seat()) return &tree;
    }
  }
  return nullptr;
}

Tree* Forest::tree_with_label(uint8_t label) {
  Tree* newest = nullptr;
  for (auto& [version, plan] : plans_) {
    for (Tree& tree : plan.trees) {
      if (tree.label() == label && tree.membership.has_seat()) newest = &tree;
    }
  }
  return newest;
}

Tree* Forest::tree_after(uint8_t label, Time now) {
  Tree* best = nullptr;
  const auto order = [&](const Tree& tree) {
    return std::pair(!tree.is_usable(now), static_cast<uint8_t>(tree.label() - label - 1));
  };
  for (auto& [version, plan] : plans_) {
    for (Tree& tree : plan.trees) {
      if (tree.membership.is_ready() && (best == nullptr || order(tree) < order(*best)))
        best = &tree;
    }
  }
  return best;
}

void Forest::close_channels() {
  for (auto& [version, plan] : plans_) {
    for (Tree& tree : plan.trees) tree.close_channels();
  }
}

std::optional<Failure> Forest::silence(Time now) const {
  return current() != nullptr ? silence_of(*current(), now) : std::nullopt;
}

void Forest::leave(uint32_t calls_finished, Time now) {
  if (is_ending_) return;
  if (leaving_since_ == kNever) leaving_since_ = now;
  const bool all_are_done = standing_.slowest_rank != wire::kEveryRank &&
                            !wire::precedes(standing_.calls_finished, calls_finished);
  bool has_a_seat = false;
  for_each_membership(*this, [&](const Membership& each) { has_a_seat |= each.has_seat(); });
  is_ending_ =
      all_are_done || !has_a_seat || now - leaving_since_ >= std::min(kLinger, settings_.timeout);
  for_each_membership(*this, [&](Membership& membership) {
    if (is_ending_) {
      membership.leave(wire::Heartbeat::kLeavesJob, now);
    } else {
      // Also a seat that it has got since, whose failure must not become this rank's.
      membership.linger(now);
    }
  });
  if (is_ending_) close_channels();
}

void Forest::abort(const Failure& failure, Time now) {
  is_ending_ = true;
  close_channels();
  for_each_membership(*this, [&](Membership& membership) { membership.abort(failure, now); });
}

void Forest::close() {
  for_each_membership(*this, [](Membership& membership) { membership.close(); });
}

bool Forest::is_closed() const {
  bool is_closed = is_ending_;
  if (!is_closed) return false;
  for_each_membership(*this,
                      [&](const Membership& each) { is_closed &= each.state() == State::kClosed; });
  return is_closed;
}

}  // namespace weir::host
