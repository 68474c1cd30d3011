// How many chunks a rank keeps in flight to one lane.
#pragma once

#include <cstdint>

namespace weir::host {

// The size changes once a round, which is a window's worth of results. ECN marks cut it as in
// DCTCP. Loss cuts it by the share that was lost, gently while that is small: a rank that halved
// its window for each stray loss would hold up all the others.
class CongestionWindow {
 public:
  explicit CongestionWindow(uint32_t limit);

  uint32_t size() const { return static_cast<uint32_t>(size_); }

  void on_result(bool marked);
  void on_loss();

 private:
  void end_round();

  double limit_;
  double size_;
  double marked_average_ = 1;
  bool slow_start_ = true;
  uint32_t results_ = 0;
  uint32_t marks_ = 0;
  uint32_t losses_ = 0;
};

}  // namespace weir::host
