// Results of one lane that leave together.
#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "dataplane/aggregate/slot.hpp"
#include "dataplane/aggregate/subtree.hpp"
#include "dataplane/wire/weir/bundle.hpp"

namespace weir::aggregate {

// How a lane reaches one child.
struct Recipient {
  wire::Path path;
  uint16_t tree = 0;  // The number in the child's packets.
};

// A view of closed slots, in the order in which they closed. It lasts for one call of LaneIo.
class ResultBatch {
 public:
  // Four of the kernel's GSO trains, headers included, so that a child is woken once for them all.
  static constexpr uint32_t kMaxResults = 256;
  static constexpr uint32_t kMaxBytes = 4 * 65000;

  // One closed slot, or two whose payloads share a packet.
  struct Result {
    wire::Header header;
    const Slot* slot = nullptr;  // The first, whose buffer has both payloads.
    const Slot* last = nullptr;
    uint32_t payload_bytes = 0;
    wire::Flags for_last_child = 0;
    bool may_be_left_out = false;  // The next result's packet can stand for it.
  };

  ResultBatch(const Subtree& tree, std::span<const Recipient> children, std::span<Result> results)
      : tree_(tree), children_(children), results_(results) {}

  size_t size() const { return results_.size(); }
  uint16_t child_count() const { return static_cast<uint16_t>(children_.size()); }
  const wire::Path& path(uint16_t child) const { return children_[child].path; }
  uint16_t tree(uint16_t child) const { return children_[child].tree; }

  Buffer buffer(size_t index) const { return results_[index].slot->buffer(); }
  // A child gets either this whole payload or none.
  wire::Bytes payload(size_t index) const {
    return {buffer(index).data, results_[index].payload_bytes};
  }

  // Calls visit(index, header, payload_bytes) for each of the child's packets, from the result
  // `first` on. A packet also stands for the header.left_out results before `index`. `hop` is the
  // sender's own stamp, or null.
  template <typename Visit>
  void for_child(uint16_t child, const wire::Telemetry* hop, Visit visit, size_t first = 0) {
    const Members members = tree_.members_of(child);
    uint8_t left_out = 0;
    for (size_t index = first; index < results_.size(); ++index) {
      auto& [header, slot, last, payload_bytes, for_last_child, may_be_left_out] = results_[index];
      if (slot->are_absent(members)) continue;
      const bool has_payload = tree_.bytes_to(members, slot->chunk(), slot->flags()) != 0;
      if (!has_payload && may_be_left_out && left_out != wire::kMostLeftOut) {
        ++left_out;
        continue;
      }
      header.tree = children_[child].tree;
      header.child = child;
      header.left_out = std::exchange(left_out, 0);
      header.flags = slot->flags() | (child == last->last_child() ? for_last_child : 0);
      header.telemetry = last->telemetry();
      if (hop != nullptr && wire::is_worse(*hop, header.telemetry)) header.telemetry = *hop;
      visit(index, header, has_payload ? payload_bytes : 0);
    }
  }

 private:
  const Subtree& tree_;
  std::span<const Recipient> children_;
  std::span<Result> results_;
};

}  // namespace weir::aggregate
