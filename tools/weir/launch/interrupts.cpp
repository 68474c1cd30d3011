#include "tools/weir/launch/interrupts.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>

#include "dataplane/base/system_call.hpp"

namespace weir::launch {
namespace {

std::atomic<int> queue_input = -1;

// The pipe is never closed, since a handler may still be running on another thread.
int open_queue() {
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK), "make a pipe");
  queue_input = ends[1];
  return ends[0];
}

int queue_output() {
  static const int kOutput = open_queue();
  return kOutput;
}

void enqueue(int number) {
  const int saved = errno;
  [[maybe_unused]] const ssize_t written = write(queue_input, &number, sizeof number);
  errno = saved;
}

}  // namespace

Interrupts::Interrupts() : queue_(queue_output()) {
  while (take() != 0) {
  }
  struct sigaction action {};
  action.sa_handler = enqueue;
  action.sa_flags = SA_RESTART;
  sigset_t wanted;
  sigemptyset(&wanted);
  for (size_t i = 0; i < kSignals.size(); ++i) {
    sigaction(kSignals[i], nullptr, &old_actions_[i]);
    if (kSignals[i] == SIGHUP && old_actions_[i].sa_handler == SIG_IGN) continue;  // nohup
    sigaction(kSignals[i], &action, nullptr);
    sigaddset(&wanted, kSignals[i]);
  }
  pthread_sigmask(SIG_UNBLOCK, &wanted, &old_mask_);
}

Interrupts::~Interrupts() {
  pthread_sigmask(SIG_SETMASK, &old_mask_, nullptr);
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &old_actions_[i], nullptr);
}

int Interrupts::take() const {
  int number = 0;
  return read(queue_, &number, sizeof number) > 0 ? number : 0;
}

}  // namespace weir::launch
