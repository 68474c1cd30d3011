// Results of one lane that leave together.
#pragma once

#include <cstdint>
#include <span>

#include "dataplane/aggregate/slot.hpp"
#include "dataplane/aggregate/subtree.hpp"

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

  struct Result {
    wire::Header header;
    const Slot* slot = nullptr;
    wire::Flags for_last_child = 0;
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
    return {buffer(index).data, payload_bytes(*results_[index].slot)};
  }
  static uint32_t payload_bytes(const Slot& closed) {
    return closed.buffer() && (closed.flags() & kNoPayload) == 0 ? closed.chunk().bytes : 0;
  }

  // Calls visit(index, header, payload_bytes) for the child's results from `first` on. The visitor
  // may change the header's telemetry.
  template <typename Visit>
  void for_child(uint16_t child, Visit visit, size_t first = 0) {
    const Members members = tree_.members_of(child);
    for (size_t index = first; index < results_.size(); ++index) {
      auto& [header, slot, for_last_child] = results_[index];
      if (slot->are_absent(members)) continue;
      header.tree = children_[child].tree;
      header.child = child;
      header.flags = slot->flags() | (child == slot->last_child() ? for_last_child : 0);
      header.telemetry = slot->telemetry();
      visit(index, header, tree_.bytes_to(members, slot->chunk(), slot->flags()));
    }
  }

 private:
  const Subtree& tree_;
  std::span<const Recipient> children_;
  std::span<Result> results_;
};

}  // namespace weir::aggregate
