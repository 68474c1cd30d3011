#include "dataplane/roce/pacer.hpp"

#include <algorithm>
#include <cmath>

namespace weir::roce {
namespace {

using namespace std::chrono_literals;

constexpr double kGain = 1.0 / 256;
constexpr Duration kAlphaPeriod = 55us;
// A NIC may answer every marked packet of one burst.
constexpr Duration kCutSpacing = 40us;
constexpr Duration kRaisePeriod = 300us;
constexpr uint32_t kFastRaises = 5;
// These are fractions of the line rate, after DCQCN's step of 40 Mbit/s at 40 Gbit/s.
constexpr double kStep = 0.001;
constexpr double kLeast = 0.001;
// A sleeping core wakes after a packet is due, and may catch up by this much.
constexpr Duration kCatchUp = 200us;

}  // namespace

void Pacer::on_cnp(Time now) {
  if (is_limiting() && now - cut_at_ < kCutSpacing) return;
  recover(now);
  if (is_limiting()) {
    alpha_ *= std::pow(1 - kGain, (now - cut_at_) / kAlphaPeriod);
  } else {
    alpha_ = 1;
    due_ = now;
  }
  target_ = rate_;
  rate_ = std::max(rate_ * (1 - alpha_ / 2), kLeast * line_);
  alpha_ += kGain * (1 - alpha_);
  raises_ = 0;
  cut_at_ = raised_at_ = now;
}

// Raises the rate back to what it was before the cut, and then beyond that in growing steps.
void Pacer::recover(Time now) {
  for (; is_limiting() && now - raised_at_ >= kRaisePeriod; raised_at_ += kRaisePeriod) {
    if (++raises_ > kFastRaises) target_ += kStep * line_ * (raises_ - kFastRaises);
    rate_ = std::min((rate_ + target_) / 2, line_);
  }
}

void Pacer::charge(size_t bytes, Time now) {
  recover(now);
  const Duration span(static_cast<int64_t>(8e9 * static_cast<double>(bytes) / rate_));
  due_ = std::max(due_, now - kCatchUp) + span;
}

}  // namespace weir::roce
