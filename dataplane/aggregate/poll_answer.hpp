// A lane's answer to a child's poll.
#pragma once

#include "dataplane/aggregate/downlink.hpp"
#include "dataplane/aggregate/slot_ring.hpp"
#include "dataplane/aggregate/uplink.hpp"

namespace weir::aggregate {

// Goes through the polled chunks, resends the results that were lost, and builds one NACK. What the
// lane cannot answer goes up as a poll of its own.
class PollAnswer {
 public:
  // `uplink` is null at the root.
  PollAnswer(const Subtree& tree, SlotRing& ring, Downlink& downlink, Uplink* uplink,
             const wire::Header& poll, LaneIo& io)
      : asker_(tree.members_of(poll.child)),
        ring_(ring),
        downlink_(downlink),
        uplink_(uplink),
        poll_(poll),
        io_(io),
        header_(ring.header(wire::Type::kNack, poll.sequence)) {}

  Verdict send(wire::Bytes poll_body);

 private:
  void look_up(uint32_t distance);

  const Members asker_;
  SlotRing& ring_;
  Downlink& downlink_;
  Uplink* const uplink_;
  const wire::Header& poll_;
  LaneIo& io_;

  wire::Header header_;
  wire::Nack nack_;
  wire::ChunkSet for_parent_;
  bool is_first_ = true;
  bool is_recalled_ = false;
  bool has_lost_result_ = false;
  bool waits_for_parent_ = false;
};

}  // namespace weir::aggregate
