// Stops and resumes a subreaper's descendants with their launcher.
#pragma once

#include <sys/types.h>

namespace weir::launch {

// Ranks are in sessions of their own, and may make more, as torchrun does. So a shell's signals do
// not reach them. SIGSTOP cannot be caught either, so this follows the launcher's state and not its
// signals. It uses only async-signal-safe calls.
class JobControl {
 public:
  static constexpr int kIntervalMs = 25;

  explicit JobControl(pid_t launcher) : launcher_(launcher) {}

  // Call it every kIntervalMs, and before passing on any signal.
  void follow();

 private:
  pid_t launcher_;
  bool is_paused_ = false;
  bool have_all_stopped_ = false;
};

}  // namespace weir::launch
