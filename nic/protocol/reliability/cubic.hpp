// How a window grows after a loss to a full queue: as TCP's does (CUBIC, RFC 9438).
#pragma once

#include <algorithm>
#include <cmath>

namespace weir::host {

class Cubic {
 public:
  static constexpr double kBeta = 0.7;  // What a loss leaves of the window.

  // Starts at a loss with a window of `size`. `weight` scales the growth.
  void on_loss(double size, double weight) {
    // A window that falls short of its last peak makes room for a flow that has come since.
    peak_ = size < peak_ ? size * (1 + kBeta) / 2 : size;
    weight_ = weight;
    start_from(kBeta * size);
  }
  // Heavy loss has cut the window further, so the peak was too high.
  void on_cut(double size) {
    peak_ = std::min(peak_, size / kBeta);
    start_from(size);
  }

  bool is_active() const { return peak_ != 0; }

  // For a round that took so long.
  double growth(double size, double round_seconds) {
    seconds_ += round_seconds;
    reno_ += kRenoGrowth * weight_;
    const double cubic = peak_ + kScale * weight_ * seconds_ * seconds_ * seconds_;
    return std::clamp(std::max(cubic, reno_) - size, 0.0, size / 2);
  }

 private:
  void start_from(double size) {
    reno_ = size;
    seconds_ = -std::cbrt((peak_ - size) / (kScale * weight_));
  }

  static constexpr double kScale = 0.4;
  static constexpr double kRenoGrowth = 3 * (1 - kBeta) / (1 + kBeta);

  double peak_ = 0;
  double reno_ = 0;     // The window that gives Reno's rate, which is higher on a short path.
  double seconds_ = 0;  // Since the curve passed the peak, and negative before.
  double weight_ = 1;
};

}  // namespace weir::host
