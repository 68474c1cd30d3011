// What the stage's logic needs from a job on trees, or from a test's model of one.
#pragma once

#include <cstdint>

#include "nic/protocol/call/operation.hpp"

namespace weir::host::shm {

class Trees {
 public:
  // `is_alone` says that the rank has nothing else to do until the call finishes.
  virtual void start(const Operation& operation, bool is_alone) = 0;
  // How many of those calls have finished. They do so in order.
  virtual uint64_t finished() const = 0;

 protected:
  ~Trees() = default;
};

// The job of the hosts' first ranks.
class Uplink : public Trees {
 public:
  // A user's call has come back, with none behind it. The other members do not know yet.
  virtual void on_drained() = 0;

 protected:
  ~Uplink() = default;
};

}  // namespace weir::host::shm
