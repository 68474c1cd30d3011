// A lane's handling of direct packets, which travel between one rank and the root.
#pragma once

#include <cstdint>
#include <optional>

#include "dataplane/aggregate/downlink.hpp"
#include "dataplane/aggregate/quorum_root.hpp"
#include "dataplane/aggregate/slot_ring.hpp"
#include "dataplane/aggregate/uplink.hpp"

namespace weir::aggregate {

// A rank sends a direct request to enter a quorum round, and to fetch a result from which it was
// absent. The root answers. A lane below the root relays both ways, and keeps its ring in step.
class DirectPath {
 public:
  // `uplink` is null at the root.
  DirectPath(const Subtree& tree, uint8_t lane, SlotRing& ring, Downlink& downlink, Uplink* uplink);

  Verdict on_request(const wire::Header& header, wire::Bytes body, LaneIo& io);
  // A rank with nothing in flight asks whether a call has started without it, or whether the ranks
  // that are behind have made room.
  Verdict on_probe(const wire::Header& header, LaneIo& io);
  Verdict on_reply(const wire::Header& header, wire::Bytes body, LaneIo& io);

  // For a slot of a partial call that has just opened.
  void mark_absent(Slot& slot, wire::Bytes bitmap) const;
  // At the root, for such a slot that has just closed.
  void answer_requests(uint32_t sequence, LaneIo& io);

 private:
  bool is_well_formed(const wire::Header& header, wire::Bytes body) const;
  Verdict find_slot(const wire::Header& header, wire::Bytes body, LaneIo& io);
  bool has_same_params(const wire::Header& header, wire::Bytes body, LaneIo& io);
  void on_round_arrival(Slot& round, const wire::Header& header, wire::Bytes body, LaneIo& io);
  void close_round(const wire::Header& header, wire::Bytes body, LaneIo& io);
  void send_wait(const wire::Nack& wait, const wire::Header& request, LaneIo& io) const;

  const Subtree& tree_;
  SlotRing& ring_;
  Downlink& downlink_;
  Uplink* const uplink_;
  std::optional<QuorumRoot> root_;  // Only in lane 0 of the root, where all rounds close.
};

}  // namespace weir::aggregate
