#include "tools/weir/launch/job_control.hpp"

#include <csignal>

#include "tools/weir/launch/process_table.hpp"

namespace weir::launch {
namespace {

// Returns true if it reached any that was not stopped.
bool signal_descendants(int number) {
  const pid_t self = getpid();
  bool was_any_running = false;
  for_each_process([&](pid_t pid) {
    const ProcessStatus status = status_of(pid);
    pid_t ancestor = status.parent;
    while (ancestor > 1 && ancestor != self) ancestor = status_of(ancestor).parent;
    if (ancestor != self || kill(pid, number) != 0) return;
    was_any_running |= status.state != 'T' && status.state != 't' && status.state != 'Z';
  });
  return was_any_running;
}

}  // namespace

void JobControl::follow() {
  const bool is_launcher_stopped = status_of(launcher_).state == 'T';
  if (is_launcher_stopped) {
    // One that was running may have started another, so look again until none was.
    if (!have_all_stopped_) have_all_stopped_ = !signal_descendants(SIGSTOP);
  } else if (is_paused_) {
    signal_descendants(SIGCONT);
    have_all_stopped_ = false;
  }
  is_paused_ = is_launcher_stopped;
}

}  // namespace weir::launch
