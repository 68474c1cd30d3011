#include "nic/protocol/reliability/congestion_window.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace weir::host {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr double kInitial = 16;
constexpr double kLeast = 2;
constexpr double kMarkGain = 1.0 / 16;
// Loss above this share is taken for overload, whatever the round trips show.
constexpr double kHeavyLoss = 0.05;
// The smallest of n independent windows shrinks about as n to this power.
constexpr double kRanksExponent = 0.25;
// It would be 1 if a rank's lanes always lost together, and 2 if they never did.
constexpr double kLanesExponent = 1.5;
constexpr double kMostRanksWeighed = 64;
constexpr double kRepairMemory = 3.0 / 4;
constexpr double kPacingGain = 1.15;
// A loss counts two round trips after the chunk left, and a cut makes the next rounds shorter.
constexpr uint32_t kRecoveryRounds = 3;
constexpr uint32_t kLossesOfABurst = 4;
constexpr uint32_t kRoundsToHeedMarks = 4;  // At the smallest sizes.
// TCP gives up 0.3 for one mark, and would get little beside DCTCP's small cuts.
constexpr double kLeastContendedCut = 0.25;
constexpr uint32_t kUndoRounds = 12;
constexpr uint32_t kFewestRandomRounds = 8;
constexpr uint32_t kMostRandomRounds = 256;
// Each round keeps this much of the highest rate, so that a pause between calls costs little.
constexpr double kRateMemory = 7.0 / 8;
constexpr Seconds kQueueTime = std::chrono::milliseconds(10);

}  // namespace

CongestionWindow::CongestionWindow(Limits limits, uint32_t lanes)
    : limits_(limits), lanes_(std::max(lanes, 1U)), size_(std::min(kInitial, limit())) {}

double CongestionWindow::on_path() const { return rate_ * Seconds(delay_).count(); }

// The round trips alone would count a wait for a late rank, and the rate alone a pause of this one.
Duration CongestionWindow::queued_time(uint32_t in_flight) const {
  if (rate_ == 0 || cubic_.is_active() || (slow_start_ && size_ < limit())) return {};
  const Seconds by_rate(std::max(0.0, in_flight - on_path()) / rate_);
  return std::chrono::duration_cast<Duration>(std::min<Seconds>(by_rate, queueing_));
}

// The pace stays above that of the results, so only bursts are held back.
Duration CongestionWindow::pacing_interval() const {
  if (!cubic_.is_active() || delay_ == Duration::max()) return {};
  return std::chrono::duration_cast<Duration>(queue_.round_trip(delay_) / (kPacingGain * size_));
}

double CongestionWindow::limit() const {
  double queued = limits_.queued;
  if (limits_.queued_if_slow != 0)
    queued = std::min(queued, limits_.queued_if_slow + rate_ * kQueueTime.count());
  return std::max(kLeast, std::min<double>(queued + on_path(), limits_.most));
}

void CongestionWindow::on_results(uint32_t count, bool marked, Time now) {
  if (marked) marks_ += count;
  results_ += count;
  stamped_.advance(delay_, queue_.shortest(), now);
  if (results_ >= size()) end_round(now);
}

void CongestionWindow::on_losses(uint32_t count, Time now) {
  if (losses_ == 0) on_first_loss();
  losses_ += count;
  if (losses_ >= size()) end_round(now);
}

void CongestionWindow::on_first_loss() {
  if (recovery_rounds_ != 0) return;
  if (delay_ == Duration::max()) return on_random_loss();  // No round trip has shown a queue.
  const QueueHistory::Length queue = queue_.recent_length(delay_);
  if (queue == QueueHistory::Length::kShort) {
    on_random_loss();
  } else if (random_rounds_ == 0 && (queue == QueueHistory::Length::kLong || !slow_start_)) {
    on_overflow();
  }
}

void CongestionWindow::on_repairs(uint32_t all, uint32_t own, Time now) {
  job_repairs_ += all;
  own_repairs_ += own;
  if (own != 0) on_losses(own, now);
}

// A rank with all its lanes is to get the share of one TCP flow. But a job goes at the pace of its
// smallest window, so the more of its ranks see losses, the faster each window has to grow.
double CongestionWindow::weight() const {
  const double ranks =
      std::clamp(job_repairs_ / std::max(own_repairs_, 1.0), 1.0, kMostRanksWeighed);
  return std::pow(ranks, kRanksExponent) / std::pow(lanes_, kLanesExponent);
}

void CongestionWindow::start_cubic() {
  cubic_.on_loss(size_, weight());
  job_repairs_ *= kRepairMemory;
  own_repairs_ *= kRepairMemory;
  slow_start_ = false;
  recovery_rounds_ = kRecoveryRounds + 1;  // The round that is under way does not count.
}

void CongestionWindow::on_overflow() {
  if (undo_.rounds_left == 0) undo_ = {size_, slow_start_};
  undo_.rounds_left = kUndoRounds;
  start_cubic();
  size_ = std::max(kLeast, Cubic::kBeta * size_);
}

// Where a rank's own window fills a queue, random loss shows as such only after some cuts. So the
// rank takes those back, and each time trusts the finding for longer.
void CongestionWindow::on_random_loss() {
  cubic_ = {};
  if (undo_.rounds_left == 0) return;
  size_ = std::max(size_, undo_.size);
  slow_start_ = undo_.slow_start;
  undo_ = {};
  random_rounds_ = random_rounds_granted_ =
      std::clamp(4 * random_rounds_granted_, kFewestRandomRounds, kMostRandomRounds);
}

void CongestionWindow::age_findings() {
  queue_.end_round();
  if (drained_rounds_ != 0) --drained_rounds_;
  if (recovery_rounds_ != 0) --recovery_rounds_;
  if (random_rounds_ != 0) --random_rounds_;
  // While the queue stays short, the next loss may still show that the last was random.
  if (undo_.rounds_left == 0 || queue_.recent_length(delay_) == QueueHistory::Length::kShort)
    return;
  if (--undo_.rounds_left == 0) random_rounds_granted_ = 0;
}

double CongestionWindow::loss_cut() const {
  const double lost = static_cast<double>(losses_) / size_;
  if (recovery_rounds_ != 0) return lost > 2 * kHeavyLoss && losses_ >= kLossesOfABurst ? lost : 0;
  return lost > kHeavyLoss && losses_ > 1 ? 2 * lost : lost / 4;
}

// TCP without ECN keeps a queue above the marking threshold, whatever this window does. Then only
// losses count, as they do for TCP, and the window opens anew.
double CongestionWindow::mark_cut() {
  const double marked = std::min(1.0, marks_ / size_);
  marked_average_ += kMarkGain * (marked - marked_average_);
  const bool is_held = stamped_.is_contended() && 2 * marks_ > results_;
  if (!is_held) {
    marked_rounds_ = 0;
  } else if (marked_rounds_ == kRoundsToHeedMarks) {
    return 0;
  } else if (size_ <= 2 * kLeast && ++marked_rounds_ == kRoundsToHeedMarks) {
    slow_start_ = true;
    return 0;
  }
  if (marks_ == 0) return 0;
  return std::max(marked_average_ / 2, stamped_.is_contended() ? kLeastContendedCut : 0);
}

// Windows that have a limit for slow links need no other. Those of ranks' trees would stop at
// unequal sizes, since each takes the others' queue for its own, and a link would idle at times.
bool CongestionWindow::is_long(Duration queueing) const {
  return limits_.queued_if_slow == 0 && !stamped_.is_contended() &&
         queueing > std::max<Seconds>(kQueueTime, delay_ / 2);
}

bool CongestionWindow::may_double() {
  // As in HyStart, a long queue of its own ends slow start before it overflows. A pause of the
  // process or a late rank lengthens only one round.
  const bool has_long_queue =
      queue_.shortest() != Duration::max() && is_long(queue_.shortest() - delay_);
  // The queue empties between calls, which is no sign that it has room for more.
  if (had_long_queue_ && !has_long_queue && drained_rounds_ != 0) return false;
  if (std::exchange(had_long_queue_, has_long_queue) && has_long_queue) slow_start_ = false;
  // Another doubling would overflow the queue further, if those chunks turn out to be lost.
  return !has_long_queue && (suspects_ < kLossesOfABurst || suspects_ < kHeavyLoss * size_);
}

double CongestionWindow::growth(Duration round_trip) {
  if (cubic_.is_active())
    return losses_ == 0 ? cubic_.growth(size_, Seconds(round_trip).count()) : 0;
  if (slow_start_ && may_double()) return size_;
  // More would only lengthen a long queue, until it overflows. If that happens anyway, others fill
  // it, and only a window that grows meets its share of the losses.
  return job_repairs_ == 0 && size_ > on_path() + kInitial && is_long(queueing_) ? 0 : 1;
}

void CongestionWindow::end_round(Time now) {
  Duration round_trip{};  // It leaves out a pause between calls, in which no window may grow.
  if (delay_ != Duration::max()) {
    round_trip = std::min(now - round_began_at_, delay_ + queueing_);
    const auto lasted = std::max({now - round_began_at_, delay_, Duration(1)});
    rate_ = std::max(results_ / Seconds(lasted).count(), kRateMemory * rate_);
  }
  round_began_at_ = now;

  // A cut shows only in the stamps of the round after next, so two rounds share it. Growth then
  // balances it where each window has two chunks in the queue.
  const double stamp_cut = stamped_.end_round() / 2;
  const double signalled_cut = std::max(stamp_cut, mark_cut());
  const bool is_signalled = signalled_cut > 0;
  const double cut = std::min(0.5, std::max(signalled_cut, loss_cut()));
  if (is_signalled || cut > 2 * kHeavyLoss) slow_start_ = undo_.slow_start = false;
  // A burst can overflow a queue in which nothing stands.
  if (cut > 2 * kHeavyLoss && losses_ >= kLossesOfABurst) {
    if (recovery_rounds_ == 0) start_cubic();
    undo_ = {};
    random_rounds_ = random_rounds_granted_ = 0;
  }
  if (is_signalled) cubic_ = {};

  size_ = std::clamp(size_ * (1 - cut) + growth(round_trip), kLeast, limit());
  if (cubic_.is_active() && cut != 0) cubic_.on_cut(size_);
  undo_.size *= 1 - cut;
  if (size_ == limit()) cubic_ = {};

  results_ = marks_ = losses_ = suspects_ = 0;
  age_findings();
}

}  // namespace weir::host
