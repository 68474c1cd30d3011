#include "tools/weir/launch/ranks.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>

#include "dataplane/base/descriptor.hpp"
#include "dataplane/base/system_call.hpp"
#include "dataplane/base/text.hpp"
#include "dataplane/base/time.hpp"
#include "tools/weir/launch/interrupts.hpp"
#include "tools/weir/launch/process.hpp"
#include "tools/weir/launch/subreaper.hpp"

namespace weir::launch {
namespace {

// The launcher's end of the subreaper. Its destructor returns once no rank or descendant is left.
class Subreaper {
 public:
  explicit Subreaper(const std::vector<Program>& programs) {
    for (const Program& program : programs) ranks_.emplace_back(program);
    std::vector<pid_t> pids(ranks_.size());
    std::array<int, 2> ends{};
    checked(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), "make a socket");
    socket_ = Descriptor(ends[0]);
    const Descriptor far_end(ends[1]);

    sigset_t all;
    sigset_t old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    pid_ = fork();
    if (pid_ == 0) {
      close(socket_.get());
      run_subreaper(ranks_, pids, far_end.get());
    }
    pthread_sigmask(SIG_SETMASK, &old, nullptr);
    checked(pid_, "start a process");
  }
  Subreaper(const Subreaper&) = delete;
  Subreaper& operator=(const Subreaper&) = delete;

  ~Subreaper() {
    shutdown(socket_.get(), SHUT_RDWR);
    while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  int descriptor() const { return socket_.get(); }

  void signal_ranks(int number) const { send(socket_.get(), &number, sizeof number, MSG_NOSIGNAL); }

  RankExit next_exit() const {
    Report report;
    if (recv(socket_.get(), &report, sizeof report, 0) <= 0) {
      throw std::runtime_error("the process that watched the ranks was killed, and they with it");
    }
    if (report.failure.error != 0) throw ranks_[report.rank].explain(report.failure);
    const int status = report.wait_status;
    if (WIFSIGNALED(status)) return {.rank = report.rank, .signal = WTERMSIG(status)};
    return {.rank = report.rank, .status = WEXITSTATUS(status)};
  }

 private:
  std::deque<Executable> ranks_;
  Descriptor socket_;
  pid_t pid_ = 0;
};

int milliseconds_until(Time deadline) {
  if (deadline == kNever) return -1;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  return static_cast<int>(std::max<int64_t>(left.count(), 0));
}

}  // namespace

std::string RankExit::describe() const {
  if (signal == 0) return fmt::format("rank {} exited with status {}", rank, status);
  return fmt::format("rank {} was killed by {}", rank, signal_name(signal));
}

int Outcome::exit_status() const {
  if (first_failure) throw std::runtime_error(first_failure->describe());
  return interrupt == 0 ? 0 : 128 + interrupt;
}

Outcome run_ranks(const std::vector<Program>& ranks, const RunOptions& options) {
  const Interrupts interrupts;
  const Subreaper subreaper(ranks);
  Outcome outcome;
  Time deadline = kNever;
  int next_signal = SIGTERM;
  const auto stop_ranks = [&](int number) {
    subreaper.signal_ranks(number);
    next_signal = SIGKILL;
    deadline = number == SIGKILL ? kNever : Clock::now() + options.grace;
  };

  for (size_t running = ranks.size(); running > 0;) {
    std::array<pollfd, 2> events = {
        {{subreaper.descriptor(), POLLIN, 0}, {interrupts.descriptor(), POLLIN, 0}}};
    poll(events.data(), events.size(), milliseconds_until(deadline));
    if (const int number = interrupts.take(); number != 0) {
      stop_ranks(outcome.interrupt == 0 ? number : SIGKILL);
      if (outcome.interrupt == 0) outcome.interrupt = number;
    }
    if (Clock::now() >= deadline) stop_ranks(next_signal);
    if (events[0].revents == 0) continue;

    const RankExit ended = subreaper.next_exit();
    --running;
    if (ended.failed() && !outcome.first_failure && outcome.interrupt == 0) {
      outcome.first_failure = ended;
      deadline = Clock::now() + options.grace;
    }
    if (options.on_exit) options.on_exit(ended);
  }
  return outcome;
}

}  // namespace weir::launch
