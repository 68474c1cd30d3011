// Cores tell the time by the processor's cycle counter.
#pragma once

#include <rte_cycles.h>

#include <cstdint>
#include <limits>

#include "dataplane/base/time.hpp"

namespace weir::pipeline {

using Cycles = uint64_t;

inline constexpr Cycles kNoDeadline = std::numeric_limits<Cycles>::max();

inline Cycles to_cycles(Duration span) {
  return static_cast<Cycles>(std::chrono::duration<double>(span).count() *
                             static_cast<double>(rte_get_tsc_hz()));
}

inline Duration to_duration(Cycles cycles) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(
      static_cast<double>(cycles) / static_cast<double>(rte_get_tsc_hz())));
}

}  // namespace weir::pipeline
