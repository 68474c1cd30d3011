// The process between the launcher and its ranks. It adopts their orphans and outlives a killed
// launcher, so it can always end everything that they started.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <deque>
#include <span>

#include "tools/weir/launch/program.hpp"

namespace weir::launch {

// A message from the keeper: a rank has ended, or could not start.
struct Report {
  uint32_t rank = 0;
  int wait_status = 0;
  Executable::Failure failure;
};

// Runs in a new child with every signal blocked, so all of it is async-signal-safe. `launcher` is a
// packet socket: each int that arrives is a signal for the ranks, and its end is the end of all.
// `pids` is zeroed room for one process id a rank.
[[noreturn]] void keep(const std::deque<Executable>& ranks, std::span<pid_t> pids, int launcher);

}  // namespace weir::launch
