// One core's share of a tree. It sums contributions, and hands every other packet to a part.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "dataplane/aggregate/direct_path.hpp"
#include "dataplane/aggregate/downlink.hpp"
#include "dataplane/aggregate/slot_ring.hpp"
#include "dataplane/aggregate/uplink.hpp"

namespace weir::aggregate {

// A lane has no timers. Ranks poll for what they lack, and a lane passes up the polls that it
// cannot answer.
class alignas(128) Lane {
 public:
  Lane(const Subtree& tree, uint8_t index, SharedPool* pool);
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;

  // The owning core calls these four. The header must have the tree's key and this lane's number.
  Verdict receive(const wire::Path& source, const wire::Header& header, const Payload& body,
                  LaneIo& io);
  // A plain chunk is a whole child's input, with no quorum, no replay and no request for an ACK.
  // The header must be one that receive() has taken.
  bool is_plain(const wire::Header& header) const;
  // The same as receive(), for a chunk that differs from the lane's last packet, a plain one, only
  // in its sequence number, chunk number, payload and kZeros.
  Verdict receive_plain(const wire::Header& header, const Payload& payload, LaneIo& io);
  // Results wait for flush(), unless there is a whole batch of them. So does a sum whose packet has
  // room for another.
  void flush(LaneIo& io) {
    if (uplink_) uplink_->flush(io);
    downlink_.flush(io);
  }

  // Frees the slots' buffers, once no core can reach the lane.
  void release(SlotMemory& memory) { ring_.clear(memory); }
  // See Tree::trim().
  void trim(Time now) { ring_.trim(now); }

  // Any thread may call these.
  wire::Epoch epoch() const;
  const TreeSpec& tree() const { return tree_.spec; }
  const LaneCounters& counters() const { return ring_.counters; }
  const StragglerSampler& sampler() const { return ring_.sampler; }
  uint32_t window() const { return tree().is_elastic ? ring_.window() : tree().params.window; }
  uint64_t borrowed_bytes() const { return ring_.borrowed_bytes(); }
  bool waits_for(uint16_t child) const { return ring_.waits.waits_for(child); }

 private:
  Verdict on_special_chunk(const wire::Header& header, wire::Bytes body, LaneIo& io);
  bool is_allowed(const wire::Header& header) const;
  Verdict open(const wire::Header& header, const Payload& payload, LaneIo& io);
  Verdict sum(Slot& slot, const wire::Header& header, const Payload& payload, LaneIo& io);
  void complete(uint32_t sequence, wire::Flags flags, LaneIo& io);

  bool enter_epoch(const wire::Header& header, LaneIo& io);
  Verdict from_child(const wire::Header& header, wire::Bytes body, LaneIo& io);
  Verdict from_parent(const wire::Header& header, wire::Bytes body, LaneIo& io);
  Uplink* uplink() { return uplink_ ? &*uplink_ : nullptr; }

  const Subtree& tree_;
  SlotRing ring_;
  Downlink downlink_;
  std::optional<Uplink> uplink_;          // Unless this is the root.
  std::optional<DirectPath> direct_;      // If the tree has quorums.
  std::atomic<uint32_t> shown_epoch_{0};  // For other threads.
};

}  // namespace weir::aggregate
