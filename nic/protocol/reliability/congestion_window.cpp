#include "nic/protocol/reliability/congestion_window.hpp"

#include <algorithm>

namespace weir::host {
namespace {

constexpr double kInitial = 16;
constexpr double kLeast = 2;
constexpr double kMarkGain = 1.0 / 16;
// Loss above this share is taken for an overflowing queue, and below it for noise.
constexpr double kHeavyLoss = 0.05;

}  // namespace

CongestionWindow::CongestionWindow(uint32_t limit)
    : limit_(std::max(kLeast, static_cast<double>(limit))), size_(std::min(kInitial, limit_)) {}

void CongestionWindow::on_result(bool marked) {
  if (marked) ++marks_;
  if (++results_ >= size()) end_round();
}

void CongestionWindow::on_loss() {
  if (++losses_ >= size()) end_round();
}

void CongestionWindow::end_round() {
  const double marked = static_cast<double>(marks_) / size_;
  const double lost = static_cast<double>(losses_) / size_;
  marked_average_ += kMarkGain * (marked - marked_average_);

  const double mark_cut = marks_ > 0 ? marked_average_ / 2 : 0;
  const bool heavy_loss = lost > kHeavyLoss && losses_ > 1;
  const double cut = std::min(0.5, std::max(mark_cut, heavy_loss ? 2 * lost : lost / 4));
  if (marks_ > 0 || heavy_loss) slow_start_ = false;

  const double growth = slow_start_ ? size_ : 1;
  size_ = std::clamp(size_ * (1 - cut) + growth, kLeast, limit_);
  results_ = marks_ = losses_ = 0;
}

}  // namespace weir::host
