// Decides how a core with nothing to do waits: spinning while more is likely, then sleeping.
#pragma once

#include <cstdint>

#include "dataplane/pipeline/cycles.hpp"

namespace weir::pipeline {

class Idler {
 public:
  // `ports_wake` is whether every port of the core can end a sleep.
  Idler(bool is_pinned, bool ports_wake);

  // A round from `start` to `end` found work, for a peer on this machine or not.
  void worked(Cycles start, Cycles end, bool peer_is_local);

  bool should_spin(Cycles now) const { return now < spin_until_; }
  // Between two polls. A core with no CPU of its own lets others run.
  void relax() const;
  // How long to sleep now. Each nap in a row is longer.
  Duration next_nap(Cycles now, Cycles deadline);

 private:
  bool is_pinned_;
  bool ports_wake_;
  Cycles longest_spin_;
  Cycles spin_until_ = 0;
  Duration nap_;
};

}  // namespace weir::pipeline
