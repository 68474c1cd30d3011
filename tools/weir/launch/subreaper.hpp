// The process between the launcher and its ranks. It adopts their orphans and outlives a killed
// launcher, so it can always end everything that they started.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <span>

#include "tools/weir/launch/program.hpp"

namespace weir::launch {

// A message from the subreaper: a rank has ended, or could not start.
struct Report {
  uint32_t rank = 0;
  int wait_status = 0;
  Executable::Failure failure;
};

// Runs in a forked child with every signal blocked, and uses only async-signal-safe calls. Each int
// that arrives on the packet socket `launcher` is a signal for the ranks; when the socket closes,
// all descendants are killed. `pids` has one zeroed entry for each rank.
[[noreturn]] void run_subreaper(const std::deque<Executable>& ranks, std::span<pid_t> pids,
                                int launcher);

}  // namespace weir::launch
