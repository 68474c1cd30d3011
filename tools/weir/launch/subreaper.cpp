#include "tools/weir/launch/subreaper.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "tools/weir/launch/job_control.hpp"
#include "tools/weir/launch/process_table.hpp"

namespace weir::launch {
namespace {

constexpr int kLauncher = 3;
constexpr int kCannotRun = 127;

void report(const Report& message) { send(kLauncher, &message, sizeof message, MSG_NOSIGNAL); }

pid_t start(const Executable& program, uint32_t rank) {
  const pid_t subreaper = getpid();
  const pid_t pid = _Fork();
  if (pid < 0) report({.rank = rank, .failure = {.error = errno}});
  if (pid != 0) return std::max(pid, 0);
  // In a session of its own, a rank gets Ctrl-C once, from the launcher, and may still read a
  // terminal.
  setsid();
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != subreaper) _exit(kCannotRun);
  if (rank != 0) dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  report({.rank = rank, .failure = program.exec()});
  _exit(kCannotRun);
}

void signal_ranks(std::span<const pid_t> pids, int number) {
  for (const pid_t pid : pids) {
    // A rank that has only just started has no group yet.
    if (pid != 0 && kill(-pid, number) != 0) kill(pid, number);
  }
}

void reap(std::span<pid_t> pids) {
  int status = 0;
  for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
    const auto rank = std::ranges::find(pids, pid);
    if (rank == pids.end()) continue;
    *rank = 0;
    report({.rank = static_cast<uint32_t>(rank - pids.begin()), .wait_status = status});
  }
}

// Returns true if it killed any child. waitid() tells which processes are children, and a child's
// id cannot pass to another process before it is reaped.
bool kill_children() {
  bool killed = false;
  for_each_process([&](pid_t pid) {
    siginfo_t info{};
    if (waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0)
      killed |= kill(pid, SIGKILL) == 0;
  });
  return killed;
}

// Kills one generation after another, since the orphans of each become this process's children.
void end_descendants() {
  while (kill_children()) {
    waitpid(-1, nullptr, 0);
    while (waitpid(-1, nullptr, WNOHANG) > 0) {
    }
  }
}

}  // namespace

void run_subreaper(const std::deque<Executable>& ranks, std::span<pid_t> pids, int launcher) {
  setsid();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_NAME, "weir-subreaper");
  std::signal(SIGCHLD, SIG_DFL);
  // Close the inherited descriptors, or the launcher's sockets would outlive their owner.
  dup2(launcher, kLauncher);
  fcntl(kLauncher, F_SETFD, FD_CLOEXEC);
  closefrom(kLauncher + 1);

  JobControl job_control(getppid());
  sigset_t child;
  sigemptyset(&child);
  sigaddset(&child, SIGCHLD);
  const int exits = signalfd(-1, &child, SFD_CLOEXEC | SFD_NONBLOCK);
  for (uint32_t rank = 0; rank < ranks.size(); ++rank) pids[rank] = start(ranks[rank], rank);

  std::array<pollfd, 2> events = {{{kLauncher, POLLIN, 0}, {exits, POLLIN, 0}}};
  while (exits >= 0) {
    poll(events.data(), events.size(), JobControl::kIntervalMs);
    job_control.follow();
    signalfd_siginfo info{};
    if (read(exits, &info, sizeof info) > 0) reap(pids);
    if (events[0].revents == 0) continue;
    int number = 0;
    if (recv(kLauncher, &number, sizeof number, 0) <= 0) break;
    signal_ranks(pids, number);
  }
  signal_ranks(pids, SIGKILL);
  end_descendants();
  _exit(0);
}

}  // namespace weir::launch
