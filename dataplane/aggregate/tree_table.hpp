// The trees that a switch serves.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "dataplane/aggregate/io.hpp"
#include "dataplane/aggregate/verdict.hpp"

namespace weir::aggregate {

class Lane;
class Tree;

// The control plane writes and every core reads. A tree that was withdrawn stays valid until the
// cores have passed an RCU grace period.
class TreeTable {
 public:
  static constexpr uint32_t kCapacity = 1024;

  void publish(Tree& tree);
  void withdraw(const Tree& tree);
  bool empty() const { return count_.load(std::memory_order_relaxed) == 0; }

  // Finds the lane for a header that came to `lane`'s UDP port, or says why there is none.
  Verdict find(uint16_t lane, const wire::Header& header, Lane*& found) const;
  // Handles one datagram, and sends its results at once. See Intake, which handles many.
  Verdict receive(uint16_t lane, const wire::Path& source, wire::Bytes datagram, bool marked,
                  LaneIo& io) const;

 private:
  std::array<std::atomic<Tree*>, kCapacity> trees_{};
  std::atomic<uint32_t> count_{0};
};

}  // namespace weir::aggregate
