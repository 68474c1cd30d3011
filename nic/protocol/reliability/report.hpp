// What channels tell their session, which may run on another thread.
#pragma once

#include <cstdint>
#include <vector>

#include "dataplane/base/time.hpp"
#include "nic/protocol/call/transfer.hpp"

namespace weir::host {

// Names the channels of one tree in one epoch. A key would not do, since it comes from the network.
using SetId = uint64_t;

struct Report {
  // A run of results that were in flight.
  struct Run {
    SetId set;
    Time at;
    wire::Call call;
    uint32_t results;
    wire::Flags flags;
    wire::Telemetry hop;
    Duration round_trip;  // 0 unless the results waited for no other rank.
    Duration elapsed;     // With that wait. The longest duration if the chunk was sent twice.
    uint32_t window;      // The lane's congestion window.
    bool is_progress;     // Some result is a caller's, and the rank did not hold it before.
  };

  // A range has all its results, and the channel no longer uses its transfer.
  struct Completion {
    SetId set;
    Transfer* transfer;
    uint32_t chunks;
    wire::Flags flags;  // Of its last result.
  };

  // A channel has begun or ceased to seem dead.
  struct Doubt {
    SetId set;
    uint8_t lane;
    bool seems_dead;
  };

  bool is_urgent() const { return !completions.empty() || !doubts.empty() || !others.empty(); }
  bool is_empty() const { return runs.empty() && !is_urgent(); }
  // Past a limit, datagrams for a session that does not read them count as lost.
  void add_other(wire::Bytes datagram);
  // Appends the other's items, and leaves it empty.
  void take(Report& other);
  void forget(SetId set);

  std::vector<Run> runs;
  std::vector<Completion> completions;
  std::vector<Doubt> doubts;
  std::vector<std::vector<std::byte>> others;  // Datagrams that are for no open channel.
};

}  // namespace weir::host
