// How fast the stage is, and which members the others wait for.
#pragma once

#include <cstdint>

#include "ctrl/jobs/straggler_detector.hpp"
#include "nic/host/region.hpp"

namespace weir::host::shm {

class Meter {
 public:
  struct Reading {
    double bytes_per_second = 0;  // In large calls.
    uint64_t bytes = 0;
    wire::Lateness own;
    wire::Lateness latest;
  };

  explicit Meter(const Hosts& hosts);

  // All members have posted a call's first piece.
  void on_start(const Region& region, uint64_t piece, Time now);
  void on_end(uint64_t bytes, Time now);
  const Reading& reading() const { return reading_; }

 private:
  void rate_members(Time now);

  const Hosts& hosts_;
  jobs::StragglerDetector detector_;
  jobs::StragglerDetector::Counts counts_;
  Time started_at_;  // Of the oldest call, or the end of the one before it.
  uint64_t calls_under_way_ = 0;
  double bytes_ = 0;
  double seconds_ = 0;
  Reading reading_;
};

}  // namespace weir::host::shm
