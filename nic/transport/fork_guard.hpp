// Keeps a socket from a forked child, such as a data loader's worker.
#pragma once

namespace weir::host {

// A child that held the socket would keep its port open, and so hide that the rank has died. In the
// child, the descriptor stays valid but refers to /dev/null.
class ForkGuard {
 public:
  // The descriptor must stay open for as long as the guard lives.
  explicit ForkGuard(int descriptor);
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();

 private:
  int descriptor_;
};

}  // namespace weir::host
