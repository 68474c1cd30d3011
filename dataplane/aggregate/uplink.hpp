// A lane as a child of its parent: it sends sums up, and handles what comes back.
#pragma once

#include <cstdint>
#include <optional>

#include "dataplane/aggregate/downlink.hpp"
#include "dataplane/aggregate/slot_ring.hpp"

namespace weir::aggregate {

// An uplink has no timer. The children's polls drive its retransmissions.
class Uplink {
 public:
  Uplink(const Subtree& tree, uint8_t lane, SlotRing& ring, Downlink& downlink);
  void restart();

  // Sends a full slot's sum up. While its packet has room for the next, it waits for flush(). Any
  // other packet to or from the parent flushes it first.
  void forward(uint32_t sequence, wire::Flags flags, LaneIo& io);
  void flush(LaneIo& io) {
    if (!open_) return;
    io.send_result(path_, open_->header, open_->buffer, open_->bytes);
    open_.reset();
  }
  // Sends a contribution up as it is, for a slot that is bypassed.
  void bypass(const wire::Header& header, wire::Bytes body, LaneIo& io);
  // Sends a child's packet up as it is.
  void relay(wire::Header header, wire::Bytes body, LaneIo& io);
  // Asks the parent about chunks that a child's poll named.
  void poll(const wire::Header& childs_poll, const wire::ChunkSet& chunks, LaneIo& io);
  // Counts a child's poll that waits for the parent, and that was not passed up.
  void note_suppressed_poll() { ++state_.unanswered; }

  Verdict on_challenge(wire::Header header, LaneIo& io);
  // Must come first for every other packet from the parent.
  void on_packet(const wire::Header& header, LaneIo& io);
  Verdict on_result(const wire::Header& header, wire::Bytes payload, LaneIo& io);
  Verdict on_nack(const wire::Header& header, wire::Bytes body, LaneIo& io);
  Verdict on_ack(const wire::Header& header, LaneIo& io);

  // The parent's last NACK showed a loss, or a fault further up.
  bool has_fault_above() const { return state_.has_fault_above; }
  // For a poll of a slot that was recalled and is not full again. Recalls that keep coming show a
  // fault above. Once they stop, it is a child that holds the slot up.
  bool blames_recall_on_parent() {
    return has_fault_above() && state_.polls_since_nack++ < 8U * tree_.spec.child_count();
  }
  // Every child's poll should go up now, and not only one child's.
  bool is_in_doubt() const {
    return has_fault_above() || state_.unanswered >= tree_.spec.child_count();
  }
  // Each child may have one or two polls in flight, so only more than that shows silence.
  bool is_unreachable() const {
    return has_fault_above() || state_.unanswered > 2U * tree_.spec.child_count();
  }
  // Fills in whom the parent last said that it waits for.
  void report_wait(wire::Nack& nack) const;

 private:
  struct State {
    uint32_t sent = 0;  // Sums and bypassing chunks. It stands in for a clock.
    uint32_t next = 0;  // The sequence number after the highest sum that went up.
    uint32_t completions_seen = 0;
    uint32_t unanswered = 0;  // The children's polls since the parent was last heard.
    uint64_t polls_since_nack = 0;
    bool has_fault_above = false;
    uint16_t waiting_for = wire::kEveryRank;
    uint16_t waiting_count = 0;
  };

  struct Sum {
    wire::Header header;
    Buffer buffer;
    uint32_t bytes = 0;
  };

  Sum take_sum(uint32_t sequence, wire::Flags flags);

  const Subtree& tree_;
  const Parent& parent_;
  SlotRing& ring_;
  Downlink& downlink_;
  wire::Path path_;  // To the parent's port for this lane.
  State state_;
  std::optional<Sum> open_;  // The packet that waits.
};

}  // namespace weir::aggregate
