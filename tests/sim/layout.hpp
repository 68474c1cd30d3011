// The trees that a test wants a job to have.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "dataplane/aggregate/tree_spec.hpp"
#include "dataplane/wire/weir/plan.hpp"

namespace weir::sim {

class Switch;

// A rank, or an aggregator and all below it.
struct Branch {
  uint16_t rank = 0;
  std::vector<Branch> children;
  Switch* aggregator = nullptr;
  aggregate::Memory memory = aggregate::Memory::kReserved;
  uint32_t part_chunks = 0;
  bool is_in_rank = false;  // The aggregator is that of `rank`, which is one of its children.

  bool is_rank() const { return children.empty(); }

  bool needs_ranks() const {
    return is_in_rank || std::ranges::any_of(children, &Branch::needs_ranks);
  }

  // From left to right.
  std::vector<uint16_t> ranks() const {
    if (is_rank()) return {rank};
    std::vector<uint16_t> all;
    for (const Branch& child : children) {
      for (const uint16_t each : child.ranks()) all.push_back(each);
    }
    return all;
  }
};

// An aggregator's children, when they are these consecutive ranks.
inline std::vector<Branch> leaves(uint16_t first, uint16_t count) {
  std::vector<Branch> made(count);
  for (Branch& leaf : made) leaf.rank = first++;
  return made;
}

// The aggregator of `rank`, over that rank and these branches.
inline Branch in_rank(uint16_t rank, std::vector<Branch> below) {
  below.push_back({rank});
  return {.rank = rank, .children = std::move(below), .is_in_rank = true};
}

struct Layout {
  struct Tree {
    Branch root;
    uint32_t window = 16;
    uint16_t lanes = 1;
    uint16_t share = 1;
    bool uses_acks = false;
    bool is_elastic = false;  // At its aggregators with reserved memory.
  };

  std::vector<Tree> trees;
  std::vector<wire::RankPlan::Part> parts;
};

}  // namespace weir::sim
