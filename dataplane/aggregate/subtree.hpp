// The part of a tree that lies below one aggregator. All of its lanes share this.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>
#include <vector>

#include "dataplane/aggregate/tree_spec.hpp"

namespace weir::aggregate {

inline constexpr wire::Flags kNoPayload = wire::kHeaderOnly | wire::kZeros;

class Subtree {
 public:
  explicit Subtree(TreeSpec tree)
      : spec(std::move(tree)),
        below(spec.members()),
        members_(spec.world()),
        gone_(spec.children.size()) {
    for (uint16_t member = 0; member < spec.world(); ++member)
      members_[spec.ranks[member]] = member;
  }

  Members members_of(uint16_t child) const { return spec.children[child].members; }
  uint16_t member_of_rank(uint16_t rank) const { return members_[rank]; }
  uint16_t child_above(uint16_t member) const {
    const auto is_before = [&](const Child& each) { return each.members.end() <= member; };
    return static_cast<uint16_t>(std::ranges::partition_point(spec.children, is_before) -
                                 spec.children.begin());
  }

  bool is_valid(const wire::Call& call) const {
    return wire::is_valid(call, spec.world(), spec.params.chunk_bytes);
  }

  // The size of the payload that these members send for a chunk, and of the one that they get.
  uint32_t bytes_from(Members members, const wire::Chunk& chunk, wire::Flags flags) const {
    if ((flags & kNoPayload) != 0) return 0;
    return chunk.is_reduced() || members.contains(members_[chunk.source]) ? chunk.bytes : 0;
  }
  uint32_t bytes_to(Members members, const wire::Chunk& chunk, wire::Flags flags) const {
    if ((flags & kNoPayload) != 0) return 0;
    if (chunk.destination != wire::kEveryRank) {
      return members.contains(members_[chunk.destination]) ? chunk.bytes : 0;
    }
    const bool is_source = !chunk.is_reduced() && members == Members{members_[chunk.source], 1};
    return is_source ? 0 : chunk.bytes;
  }

  // Any thread may call these two.
  void mark_gone(uint16_t child) { gone_[child].store(true, std::memory_order_relaxed); }
  bool is_gone(uint16_t child) const { return gone_[child].load(std::memory_order_relaxed); }

  const TreeSpec spec;
  const Members below;

 private:
  std::vector<uint16_t> members_;        // By rank.
  std::vector<std::atomic<bool>> gone_;  // By child.
};

}  // namespace weir::aggregate
