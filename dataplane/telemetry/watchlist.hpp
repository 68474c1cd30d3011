// Picks the packets that a source follows.
#pragma once

#include <cstdint>
#include <vector>

#include "dataplane/telemetry/segment.hpp"
#include "dataplane/telemetry/settings.hpp"

namespace weir::telemetry {

class Watchlist {
 public:
  explicit Watchlist(const IntSettings& settings)
      : settings_(settings), to_skip_(settings.watchlist.size()) {}

  // The first matching entry decides. A packet is picked only if its destination is behind a sink.
  bool picks(const Segment& segment);

 private:
  const IntSettings& settings_;
  std::vector<uint32_t> to_skip_;  // By entry.
};

}  // namespace weir::telemetry
