#include "nic/protocol/reliability/congestion_window.hpp"

#include <algorithm>

namespace weir::host {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr double kInitial = 16;
constexpr double kLeast = 2;
constexpr double kMarkGain = 1.0 / 16;
// Loss above this share is taken for an overflowing queue, and below it for noise.
constexpr double kHeavyLoss = 0.05;
// Each round keeps this much of the highest rate, so that a pause between calls costs little.
constexpr double kRateMemory = 7.0 / 8;

}  // namespace

CongestionWindow::CongestionWindow(Limits limits)
    : limits_(limits), size_(std::min(kInitial, limit())) {}

double CongestionWindow::on_path() const { return rate_ * Seconds(delay_).count(); }

// The round trips alone would count a wait for a late rank, and the rate alone a pause of this one.
Duration CongestionWindow::queued_time(uint32_t in_flight) const {
  if (rate_ == 0 || (slow_start_ && size_ < limit())) return {};
  const Seconds by_rate(std::max(0.0, in_flight - on_path()) / rate_);
  return std::chrono::duration_cast<Duration>(std::min<Seconds>(by_rate, queueing_));
}

double CongestionWindow::limit() const {
  return std::max(kLeast, std::min<double>(limits_.queued + on_path(), limits_.most));
}

void CongestionWindow::on_results(uint32_t count, bool marked, Time now) {
  if (marked) marks_ += count;
  results_ += count;
  if (results_ >= size()) end_round(now);
}

void CongestionWindow::on_losses(uint32_t count, Time now) {
  losses_ += count;
  if (losses_ >= size()) end_round(now);
}

void CongestionWindow::end_round(Time now) {
  if (delay_ != Duration::max()) {
    const auto lasted = std::max({now - round_began_at_, delay_, Duration(1)});
    rate_ = std::max(results_ / Seconds(lasted).count(), kRateMemory * rate_);
  }
  round_began_at_ = now;

  const double marked = std::min(1.0, marks_ / size_);
  const double lost = static_cast<double>(losses_) / size_;
  marked_average_ += kMarkGain * (marked - marked_average_);

  const double mark_cut = marks_ > 0 ? marked_average_ / 2 : 0;
  const bool heavy_loss = lost > kHeavyLoss && losses_ > 1;
  const double cut = std::min(0.5, std::max(mark_cut, heavy_loss ? 2 * lost : lost / 4));
  if (marks_ > 0 || heavy_loss) slow_start_ = false;

  const double growth = slow_start_ ? size_ : 1;
  size_ = std::clamp(size_ * (1 - cut) + growth, kLeast, limit());
  results_ = marks_ = losses_ = 0;
}

}  // namespace weir::host
