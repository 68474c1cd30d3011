// What one rank sees of one tree during one call.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dataplane/wire/header.hpp"
#include "dataplane/wire/time.hpp"
#include "nic/protocol/ballot.hpp"

namespace weir::host {

class Gauge {
 public:
  void on_result(Time now) {
    if (results_++ == 0) first_at_ = now;
    last_at_ = now;
  }

  // Nanoseconds a chunk, or 0 if there were too few to tell. It counts from the first result, and
  // so leaves out the wait for the last rank to make the call.
  int32_t cost() const {
    if (results_ < kLeastResults) return 0;
    const int64_t each = (last_at_ - first_at_).count() / static_cast<int64_t>(results_ - 1);
    return static_cast<int32_t>(std::clamp<int64_t>(each, 1, kUnusable - 1));
  }

 private:
  static constexpr uint64_t kLeastResults = 8;

  uint64_t results_ = 0;
  Time first_at_;
  Time last_at_;
};

}  // namespace weir::host
