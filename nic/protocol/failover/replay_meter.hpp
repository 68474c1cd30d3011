// Whether results that a rank already holds count against a call's timeout.
#pragma once

#include <cstdint>
#include <utility>

#include "dataplane/wire/weir/header.hpp"

namespace weir::host {

// On a slow path, a replay can take longer than the timeout. It is progress while it gets further
// than any replay since the last new result, so failovers without end still time out.
class ReplayMeter {
 public:
  void on_new_result() { replayed_ = furthest_ = 0; }
  bool gets_further(uint32_t results, wire::Epoch epoch) {
    if (std::exchange(epoch_, epoch) != epoch) replayed_ = 0;
    replayed_ += results;
    if (replayed_ <= furthest_) return false;
    furthest_ = replayed_;
    return true;
  }

 private:
  wire::Epoch epoch_;
  uint64_t replayed_ = 0;
  uint64_t furthest_ = 0;
};

}  // namespace weir::host
