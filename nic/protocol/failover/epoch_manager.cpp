#include "nic/protocol/failover/epoch_manager.hpp"

#include <algorithm>

namespace weir::host {
namespace {

// How long the ranks have for an epoch's first sync, before they try the next tree.
constexpr Duration kFirstRecoveryTimeout = std::chrono::milliseconds(300);
constexpr Duration kLongestRecoveryTimeout = std::chrono::seconds(2);
// After a sync whose outcome this rank cannot use, an immediate retry would end the same way, and
// use up an epoch every round trip.
constexpr Duration kRetryDelay = kFirstRecoveryTimeout / 4;
constexpr uint32_t kMaxFailovers = 0xffff;

}  // namespace

EpochManager::EpochManager(const Settings& settings, JobMembership& job, CallQueue& calls,
                           Striper& striper, QuorumRounds& rounds)
    : settings_(settings),
      job_(job),
      trees_(job.trees()),
      calls_(calls),
      striper_(striper),
      rounds_(rounds) {}

void EpochManager::on_admission() {
  if (job_.can_fail_over()) calls_.allow_failover();
  // A controller's job first needs an epoch, in whose sync its ranks agree on a plan.
  if (job_.has_controller()) return;
  striper_.reset_shares();
  state_ = State::kRunning;
}

void EpochManager::on_higher_epoch(wire::Epoch epoch, Time now) {
  if (job_.is_admitted() && job_.can_fail_over()) enter(epoch, now);
}

std::optional<wire::Failure> EpochManager::watch(Time now) {
  if (!job_.can_fail_over() || !job_.is_admitted() || job_.is_ending()) return std::nullopt;
  for (size_t index = 0; is_running() && index < striper_.balancer.shares().size(); ++index) {
    Tree& tree = trees_.current()->trees[index];
    if (const Channel* dead = tree.find_dead(now)) {
      failover_symptom_ = dead->symptom();
      tree.hold_down(now);
      fence(now);
    }
  }
  if (is_running() && !has_all_memberships()) fence(now);
  if (is_running() || now < retry_at_ || (!has_joined() && trees_.offer(now) == 0)) {
    return std::nullopt;
  }

  if (epoch_.attempt == kMaxFailovers) {
    return wire::Failure{wire::Cause::kSwitch,
                         "the job has failed over 65535 times, which is the most"};
  }
  if (const Tree* next = trees_.next_recovery_tree(epoch_.recovery_tree, now)) {
    enter({static_cast<uint16_t>(epoch_.attempt + 1), next->label()}, now);
  }
  return std::nullopt;
}

// Whether this rank is still a member of every tree that has a share.
bool EpochManager::has_all_memberships() const {
  const std::vector<uint32_t>& shares = striper_.balancer.shares();
  for (size_t index = 0; index < shares.size(); ++index) {
    if (shares[index] != 0 && !trees_.current()->trees[index].membership.is_member()) return false;
  }
  return true;
}

// The rank takes no more results of the old epoch, so what it holds stays as it is.
void EpochManager::fence(Time retry_at) {
  trees_.close_channels();
  sync_.reset();
  calls_.stop();
  rounds_.on_new_epoch();
  if (is_running()) state_ = State::kRecovering;
  retry_at_ = retry_at;
}

void EpochManager::enter(wire::Epoch epoch, Time now) {
  // Stay out of the job's first sync until we have a plan to offer. Otherwise none would be agreed.
  if (!has_joined() && epoch_ == wire::Epoch() && trees_.offer(now) == 0) return;
  recovery_timeout_ =
      std::clamp(recovery_timeout_ * 3 / 2, kFirstRecoveryTimeout, kLongestRecoveryTimeout);
  fence(now + recovery_timeout_);
  epoch_ = epoch;
  if (Tree* tree = recovery_tree()) {
    striper_.clocks = {};
    start_sync(*tree, 0, now);
    tree->channels.front().announce_epoch();
  }
}

void EpochManager::start_sync_if_due(Time now) {
  if (const Transfer* last = sync_ ? nullptr : calls_.awaits_sync()) {
    start_sync(striper_.lead(), last->call().number, now);
  }
}

void EpochManager::start_sync(Tree& tree, uint32_t call_number, Time now) {
  sync_.emplace(trees_.version(), trees_.offer(now, state_ == State::kRecovering),
                calls_.first_incomplete());
  if (Plan* plan = trees_.current()) {
    const Balance balance =
        is_running() && plan->parts.empty() ? settings_.balance : Balance::kStatic;
    std::ranges::transform(plan->trees, sync_->costs().begin(),
                           [&](Tree& each) { return each.take_cost(balance, now); });
  }
  tree.enqueue(sync_->start(call_number), 0, 1, epoch_, now);
}

// Every rank does the same with the outcome. A rank that cannot use it starts a new epoch.
void EpochManager::finish_sync_if_done(Time now) {
  if (!sync_ || !sync_->is_done()) return;
  const bool opens_epoch = !is_running();
  if (opens_epoch) {
    calls_.restart_from(sync_->first_incomplete());
  } else {
    calls_.on_sync();
  }
  if (!trees_.adopt(sync_->plan(), now)) return fence(now + kRetryDelay);
  Plan& plan = *trees_.current();
  for (Tree& tree : plan.trees) {
    for (Channel& channel : tree.channels) channel.forget_done();
  }

  if (opens_epoch || sync_->changes_plan()) striper_.reset_shares();
  if (!sync_->changes_plan()) {
    // If no tree is usable on every rank, take the one that has just carried this sync.
    const size_t recovery = index_in_plan(epoch_.recovery_tree);
    const bool is_in_plan = opens_epoch && recovery < plan.trees.size();
    striper_.balancer.apply(sync_->costs(), is_in_plan ? recovery : striper_.balancer.lead());
  }
  if (!opens_epoch) failover_symptom_.reset();
  sync_.reset();
  recovery_timeout_ = {};
  if (!has_joined()) first_attempt_ = epoch_.attempt;
  state_ = State::kRunning;
  if (opens_epoch && !has_all_memberships()) fence(now + kRetryDelay);
}

}  // namespace weir::host
