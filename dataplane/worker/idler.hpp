// Decides how a core with nothing to do waits: spinning while more is likely, then sleeping.
#pragma once

#include <cstdint>

#include "dataplane/dpdk/cycles.hpp"

namespace weir::pipeline {

class Idler {
 public:
  explicit Idler(bool is_pinned);

  // Records that a round found work, which earns a shared CPU `spin` after the round's `end`.
  void worked(Cycles spin, Cycles end, bool peer_is_local);

  bool should_spin(Cycles now) const { return now < spin_until_; }
  // Pauses between two polls. An unpinned core yields its CPU.
  void relax() const;
  // Whether the next nap is the first since there was work.
  bool has_just_worked() const;
  // Returns how long to sleep. `ports_wake` says that every port can end the sleep. Consecutive
  // naps grow.
  Duration next_nap(Cycles now, Cycles deadline, bool ports_wake);

 private:
  bool is_pinned_;
  Cycles longest_spin_;
  Cycles spin_until_ = 0;
  Duration nap_;
};

}  // namespace weir::pipeline
