// An aggregator's part in one tree of one job.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "dataplane/aggregate/lane.hpp"
#include "dataplane/aggregate/subtree.hpp"

namespace weir::aggregate {

class Tree {
 public:
  // Only a tree that is elastic or on shared memory needs the pool.
  explicit Tree(TreeSpec spec, SharedPool* pool = nullptr) : subtree_(std::move(spec)) {
    for (uint16_t index = 0; index < subtree_.spec.params.lanes; ++index) {
      lanes_.push_back(std::make_unique<Lane>(subtree_, index, pool));
    }
  }

  const TreeSpec& spec() const { return subtree_.spec; }
  const std::vector<std::unique_ptr<Lane>>& lanes() const { return lanes_; }

  // The child will send no more. That is a fault only once a slot waits for it, since the others
  // may still be fetching the last results. Any thread may call.
  void mark_gone(uint16_t child) { subtree_.mark_gone(child); }
  // The control thread calls this now and then. It frees the pages of lanes that are idle.
  void trim(Time now) {
    if (!spec().is_elastic) return;
    for (const auto& lane : lanes_) lane->trim(now);
  }

 private:
  Subtree subtree_;
  std::vector<std::unique_ptr<Lane>> lanes_;
};

}  // namespace weir::aggregate
