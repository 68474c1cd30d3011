// Where syncs lie among a job's calls. Every rank must find the same places.
#pragma once

#include <algorithm>
#include <cstdint>

#include "nic/protocol/settings.hpp"

namespace weir::host {

// A sync travels with the calls after it, and its outcome takes effect at the next sync's place. So
// no call waits for it, as long as those calls last for a round trip.
class SyncSchedule {
 public:
  explicit SyncSchedule(const SyncRules& rules) : rules_(rules) {}

  // The spacing that covers so many bytes or calls in flight.
  uint32_t spacing_for(uint64_t bytes, uint64_t calls) const {
    const uint64_t units = std::max((bytes + rules_.bytes - 1) / rules_.bytes,
                                    (calls + rules_.calls - 1) / rules_.calls);
    return static_cast<uint32_t>(std::clamp<uint64_t>(units, 1, kMostSpacing));
  }

  void restart() { bytes_ = calls_ = 0; }
  void on_call(uint64_t bytes) {
    bytes_ += bytes;
    ++calls_;
  }
  bool is_due(uint32_t spacing) const {
    const uint64_t units = std::min(spacing, kMostSpacing);
    return bytes_ >= units * rules_.bytes || calls_ >= units * rules_.calls;
  }

 private:
  static constexpr uint32_t kMostSpacing = 16;

  SyncRules rules_;
  uint64_t bytes_ = 0;
  uint64_t calls_ = 0;
};

}  // namespace weir::host
