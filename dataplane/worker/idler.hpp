// Decides how a core with nothing to do waits: spinning while more is likely, then sleeping.
#pragma once

#include <cstdint>

#include "dataplane/dpdk/cycles.hpp"

namespace weir::pipeline {

class Idler {
 public:
  explicit Idler(bool is_pinned);

  // A round from `start` to `end` found work, for a peer on this machine or not.
  void worked(Cycles start, Cycles end, bool peer_is_local);

  bool should_spin(Cycles now) const { return now < spin_until_; }
  // Between two polls. A core with no CPU of its own lets others run.
  void relax() const;
  // Whether the next nap is the first since there was work.
  bool has_just_worked() const;
  // How long to sleep now, given whether every port can end the sleep. Each nap in a row is longer.
  Duration next_nap(Cycles now, Cycles deadline, bool ports_wake);

 private:
  bool is_pinned_;
  Cycles longest_spin_;
  Cycles spin_until_ = 0;
  Duration nap_;
};

}  // namespace weir::pipeline
