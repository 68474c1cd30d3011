// An aggregator's part in one tree of one job.
#pragma once

#include <atomic>
#include <memory>
#include <utility>
#include <vector>

#include "dataplane/aggregate/lane.hpp"
#include "dataplane/aggregate/tree_spec.hpp"

namespace weir::aggregate {

class Tree {
 public:
  // Only a tree on shared memory needs the pool.
  explicit Tree(TreeSpec spec, SharedPool* pool = nullptr) : common_{std::move(spec)} {
    common_.gone = std::vector<std::atomic<bool>>(common_.spec.children.size());
    common_.members.resize(common_.spec.world());
    for (uint16_t member = 0; member < common_.spec.world(); ++member) {
      common_.members[common_.spec.ranks[member]] = member;
    }
    for (uint16_t index = 0; index < common_.spec.lanes; ++index) {
      lanes_.push_back(std::make_unique<Lane>(common_, index, pool));
    }
  }

  const TreeSpec& spec() const { return common_.spec; }
  const std::vector<std::unique_ptr<Lane>>& lanes() const { return lanes_; }

  // The child will send no more. That is a fault only once a slot waits for it, since the others
  // may still be fetching the last results. Any thread may call.
  void mark_gone(uint16_t child) { common_.gone[child].store(true, std::memory_order_relaxed); }

 private:
  Lane::Common common_;
  std::vector<std::unique_ptr<Lane>> lanes_;
};

}  // namespace weir::aggregate
