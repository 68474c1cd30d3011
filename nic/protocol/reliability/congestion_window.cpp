#include "nic/protocol/reliability/congestion_window.hpp"

#include <algorithm>

namespace weir::host {
namespace {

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

double CongestionWindow::limit() const {
  return std::max(kLeast, std::min<double>(limits_.queued + on_path_, limits_.most));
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
    const double on_path = results_ * (std::chrono::duration<double>(delay_) / lasted);
    on_path_ = std::max(on_path, kRateMemory * on_path_);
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
