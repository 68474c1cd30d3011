// Keeps a socket from a forked child, such as a data loader's worker.
#pragma once

#include <utility>

#include "dataplane/base/descriptor.hpp"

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

// A descriptor that a forked child does not keep.
class PrivateDescriptor {
 public:
  explicit PrivateDescriptor(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}

  int get() const { return descriptor_.get(); }
  const Descriptor& operator*() const { return descriptor_; }

 private:
  const Descriptor descriptor_;
  const ForkGuard guard_{descriptor_.get()};
};

}  // namespace weir::host
