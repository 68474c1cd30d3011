#pragma once

#include <array>
#include <csignal>

namespace weir::launch {

// While this object lives, SIGINT, SIGTERM and SIGHUP are queued instead of ending the process,
// whichever thread gets them. Only one may exist at a time.
class Interrupts {
 public:
  Interrupts();
  Interrupts(const Interrupts&) = delete;
  Interrupts& operator=(const Interrupts&) = delete;
  ~Interrupts();

  // Readable while a signal is queued.
  int descriptor() const { return queue_; }
  // The next signal, or 0.
  int take() const;

 private:
  static constexpr std::array<int, 3> kSignals = {SIGINT, SIGTERM, SIGHUP};

  int queue_;
  std::array<struct sigaction, kSignals.size()> old_actions_{};
  sigset_t old_mask_{};
};

}  // namespace weir::launch
