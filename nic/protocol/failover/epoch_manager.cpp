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
// Its multiples, as fractions of 2^32, put any two ranks far apart in most attempts.
constexpr uint32_t kGoldenRatio = 0x9e3779b9;

}  // namespace

EpochManager::EpochManager(const Settings& settings, JobMembership& job, CallQueue& calls,
                           Striper& striper, QuorumRounds& rounds)
    : settings_(settings),
      job_(job),
      trees_(job.trees()),
      calls_(calls),
      striper_(striper),
      rounds_(rounds),
      agreement_(settings, job, calls, striper) {}

void EpochManager::on_admission() {
  if (job_.can_fail_over()) calls_.allow_failover();
  // Otherwise the job first needs an epoch, in whose sync its ranks agree on terms and a plan.
  if (!job_.has_terms()) return;
  striper_.reset_shares();
  state_ = State::kRunning;
}

void EpochManager::on_higher_epoch(wire::Epoch epoch, Time now) {
  if (job_.is_admitted() && job_.can_fail_over()) enter(epoch, now);
}

std::optional<wire::Failure> EpochManager::watch(Time now) {
  if (!job_.can_fail_over() || !job_.is_admitted() || job_.is_ending()) return std::nullopt;
  trees_.for_each([&](Tree& tree) {
    if (!is_running() || !tree.is_dead(now)) return;
    failover_symptom_ = tree.channels.symptom_of_dead();
    tree.hold_down(now);
    fence(now);
  });
  // A rank that has finished takes its tree along, which matters only if another call follows.
  if (is_running() && !has_all_memberships(calls_.has_unfinished())) fence(now);
  if (is_running() || now < retry_at_ || lacks_first_plan(now)) return std::nullopt;

  if (epoch_.attempt == kMaxFailovers) {
    return wire::Failure{wire::Cause::kSwitch,
                         "the job has failed over 65535 times, which is the most"};
  }
  if (const Tree* next = trees_.next_recovery_tree(epoch_.recovery_tree, now)) {
    enter({static_cast<uint16_t>(epoch_.attempt + 1), next->label()}, now);
  }
  return std::nullopt;
}

bool EpochManager::lacks_first_plan(Time now) const {
  return !has_joined() && job_.has_controller() && trees_.offer(now) == 0;
}

// Whether this rank is still a member of every tree that has a share, or had chunks.
bool EpochManager::has_all_memberships(bool of_ranks_too) const {
  bool has_all = true;
  trees_.for_each_current([&](const Tree& tree) {
    const bool is_missed = !tree.membership.is_member() && striper_.uses(tree) &&
                           (of_ranks_too || !tree.membership.needs_ranks());
    has_all &= !is_missed && !tree.has_lost_chunks();
  });
  return has_all;
}

// The rank takes no more results of the old epoch, so what it holds stays as it is.
void EpochManager::fence(Time retry_at) {
  trees_.close_channels();
  agreement_.cancel();
  striper_.cancel();
  calls_.stop();
  rounds_.on_new_epoch();
  if (is_running()) state_ = State::kRecovering;
  retry_at_ = retry_at;
}

void EpochManager::enter(wire::Epoch epoch, Time now) {
  // Stay out of the job's first sync until we have a plan to offer. Otherwise none would be agreed.
  if (epoch_ == wire::Epoch() && lacks_first_plan(now)) return;
  recovery_timeout_ =
      std::clamp(recovery_timeout_ * 3 / 2, kFirstRecoveryTimeout, kLongestRecoveryTimeout);
  // Ranks whose timers ran out together could try different trees in every attempt. One that goes
  // first has the higher epoch, and the others follow it.
  const uint32_t fraction = uint32_t{settings_.rank} * epoch.attempt * kGoldenRatio;
  const Duration stagger = recovery_timeout_ / 8 * (fraction >> 24) / 256;
  fence(now + recovery_timeout_ + stagger);
  epoch_ = epoch;
  if (Tree* tree = trees_.with_label(epoch_.recovery_tree)) {
    agreement_.open_epoch(*tree, epoch_, state_ == State::kRecovering, now);
  }
}

bool EpochManager::advance(Time now) {
  if (job_.is_ending()) return false;
  if (!job_.can_fail_over()) return is_running();
  if (is_running() && !has_all_memberships(true)) return false;
  for (;;) {
    // A rank that may be skipped must be ready for a round that starts without its caller.
    switch (agreement_.advance(epoch_, rounds_.may_skip_ranks(), now)) {
      case Agreement::Step::kGo:
        return is_running();
      case Agreement::Step::kWait:
        return false;
      case Agreement::Step::kApplied:
        on_outcome(now);
        break;
      case Agreement::Step::kNoPlan:
        fence(now + kRetryDelay);
        return false;
    }
  }
}

void EpochManager::on_outcome(Time now) {
  const bool opens_epoch = !is_running();
  if (!opens_epoch) failover_symptom_.reset();
  recovery_timeout_ = {};
  if (!has_joined()) first_attempt_ = epoch_.attempt;
  state_ = State::kRunning;
  if (!has_all_memberships(true)) fence(opens_epoch ? now + kRetryDelay : now);
}

}  // namespace weir::host
