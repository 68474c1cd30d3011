// The trees that a switch serves, and the entry point for their packets.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "dataplane/aggregate/io.hpp"
#include "dataplane/aggregate/verdict.hpp"

namespace weir::aggregate {

class Tree;

// The control plane writes and every core reads. A tree that was withdrawn stays valid until the
// cores have passed an RCU grace period.
class TreeTable {
 public:
  static constexpr uint32_t kCapacity = 1024;

  void publish(Tree& tree);
  void withdraw(const Tree& tree);

  // Handles the payload of a UDP datagram that came to `lane`'s port, on the core that owns that
  // lane. `marked` is whether it arrived with ECN's congestion mark. The datagram is not kept.
  Verdict receive(uint16_t lane, wire::Bytes datagram, bool marked, LaneIo& io) const;

 private:
  // Copying this is faster than the string instruction with which GCC would clear a new header.
  const wire::Header blank_header_;
  std::array<std::atomic<Tree*>, kCapacity> trees_{};
};

}  // namespace weir::aggregate
