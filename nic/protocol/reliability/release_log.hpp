// Notes in the transfers' replay logs which of a channel's results all ranks hold. A later epoch
// need not carry their payloads, and a call that finishes need not copy them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "nic/protocol/reliability/send_window.hpp"

namespace weir::host {

// The root releases a range's last results only after the range is complete. So a range that more
// of its call follows is kept, until a later one of that call shows that it is released.
class ReleaseLog {
 public:
  // For a range that has just got its last result, or whose channel closes.
  void note(const Range& range, uint32_t released) {
    // Every epoch repeats a round with its payload.
    if (range.transfer->call().is_round()) return;
    const uint64_t stripe = range.transfer->stripe;
    // Other calls' transfers may be gone.
    std::erase_if(kept_, [&](const Kept& each) {
      return each.stripe == stripe && mark(each.range, released);
    });
    if (!mark(range, released) && !range.portion.ends_call()) kept_.push_back({range, stripe});
  }

  // The channel has completed all ranges of earlier calls.
  void forget_before(uint64_t stripe) {
    std::erase_if(kept_, [&](const Kept& each) { return each.stripe < stripe; });
  }

 private:
  struct Kept {
    Range range;
    uint64_t stripe;
  };

  // Says whether that was the whole range.
  static bool mark(const Range& range, uint32_t released) {
    if (!wire::precedes(range.first_sequence, released)) return false;
    const uint32_t count = std::min(released - range.first_sequence, range.count);
    range.transfer->replay.on_held_by_all(range.first_chunk, count);
    return count == range.count;
  }

  std::vector<Kept> kept_;
};

}  // namespace weir::host
