// DCQCN's reaction point: the rate at which a queue pair sends after CNPs.
#pragma once

#include <cstdint>

#include "dataplane/base/time.hpp"

namespace weir::roce {

class Pacer {
 public:
  explicit Pacer(uint64_t line_rate_bps)
      : line_(static_cast<double>(line_rate_bps)), rate_(line_), target_(line_) {}

  void on_cnp(Time now);
  // When the next packet may leave.
  Time due() const { return due_; }
  void on_sent(size_t bytes, Time now) {
    if (is_limiting()) charge(bytes, now);
  }

  bool is_limiting() const { return rate_ < line_; }
  double rate_bps() const { return rate_; }

 private:
  void recover(Time now);
  void charge(size_t bytes, Time now);

  double line_;
  double rate_;
  double target_;
  double alpha_ = 1;  // DCQCN's estimate of how often CNPs arrive.
  uint32_t raises_ = 0;
  Time cut_at_;
  Time raised_at_;
  Time due_;
};

}  // namespace weir::roce
