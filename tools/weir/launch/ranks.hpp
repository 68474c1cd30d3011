// Runs the ranks of a job on this machine, and leaves no process behind.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tools/weir/launch/program.hpp"

namespace weir::launch {

struct RankExit {
  uint32_t rank = 0;
  int status = 0;  // The exit status, if `signal` is 0.
  int signal = 0;

  bool failed() const { return status != 0 || signal != 0; }
  // As in "rank 2 exited with status 3" and "rank 0 was killed by SIGSEGV".
  std::string describe() const;
};

struct RunOptions {
  // Called on the caller's thread as each rank ends.
  std::function<void(const RankExit&)> on_exit;
  // How long ranks have to end by themselves, after a failure and again after a signal.
  std::chrono::milliseconds grace = std::chrono::seconds(5);
};

struct Outcome {
  std::optional<RankExit> first_failure;
  int interrupt = 0;  // The signal that this process got and passed on, or 0.

  // 0, or 128 plus the interrupt's number. Throws std::runtime_error naming the first failure.
  int exit_status() const;
};

// Starts each program as the rank of its index, and returns when they and all that they started
// have ended. The ranks share standard output and error; rank 0 gets standard input.
//
// After the first failure, the others get SIGTERM and then SIGKILL, each after the grace period.
// SIGINT, SIGTERM and SIGHUP are passed on, with SIGKILL after the grace period or a second signal.
// If this process dies, even by SIGKILL, they are all killed. While it is stopped, as by Ctrl-Z,
// they are all stopped.
//
// Throws std::runtime_error if a program cannot be run. The caller may have other threads, but only
// one of them may be in here.
Outcome run_ranks(const std::vector<Program>& ranks, const RunOptions& options = {});

}  // namespace weir::launch
