// What a run of results says about the tree that it came by.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "dataplane/base/time.hpp"
#include "dataplane/wire/weir/header.hpp"

namespace weir::host {

struct Reading {
  uint32_t results = 1;
  // How long the rank waited for them. None in a call that is too small to show a pace.
  std::optional<Duration> wait;
  Duration round_trip{};   // 0 if they may have waited for another rank.
  uint32_t bytes = 0;      // Of each.
  bool is_marked = false;  // On any rank's way up, or on this one's way down.
  bool was_lost = false;
  wire::Telemetry hop;
};

// A call's clock starts with its first result on any tree. That leaves out the wait for the last
// rank to make the call, and leaves in a longer tree's delay.
class CallClocks {
 public:
  // None for a call that is too small to show a pace.
  std::optional<Time> start_of(const wire::Call& call, uint16_t world, Time now) {
    if (call.kind == wire::CallKind::kSync || call.is_round()) return std::nullopt;
    Clock& clock = clocks_[call.number % clocks_.size()];
    if (clock.call != call.number) {
      const bool is_large = wire::chunk_count(call, world) >= kLeastChunks;
      clock = {call.number, is_large ? std::optional(now) : std::nullopt};
    }
    return clock.start;
  }

 private:
  static constexpr uint64_t kLeastChunks = 32;

  struct Clock {
    std::optional<uint32_t> call;
    std::optional<Time> start;
  };

  std::array<Clock, 64> clocks_;  // By call number.
};

}  // namespace weir::host
