// Whether a port carries much from senders that heed no stamps, such as TCP.
#pragma once

#include <cstdint>

namespace weir::telemetry {

// Ranks cannot tell a queue that such a sender keeps from one of many ranks, and would give up the
// link to it. So the port tells them.
class Contention {
 public:
  bool is_contended() const { return is_contended_; }

  // Call these in turn for a burst: the second for every frame, and the third for Weir's own.
  void begin_burst() {
    if (frames_ >= kFrames) judge();
  }
  void on_frame(uint32_t bytes) {
    ++frames_;
    bytes_ += bytes;
  }
  void on_heeding(uint32_t bytes) { heeding_bytes_ += bytes; }

 private:
  static constexpr uint32_t kFrames = 64;

  // It starts when others have a quarter of the bytes, and ends when they have an eighth.
  void judge() {
    is_contended_ = 8 * heeding_bytes_ < (is_contended_ ? 7 : 6) * bytes_;
    frames_ = bytes_ = heeding_bytes_ = 0;
  }

  uint64_t frames_ = 0;
  uint64_t bytes_ = 0;
  uint64_t heeding_bytes_ = 0;
  bool is_contended_ = false;
};

}  // namespace weir::telemetry
