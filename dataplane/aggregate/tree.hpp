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
  explicit Tree(TreeSpec spec) : spec_(std::move(spec)), gone_(spec_.children.size()) {
    for (uint16_t index = 0; index < spec_.lanes; ++index) {
      lanes_.push_back(std::make_unique<Lane>(spec_, index, gone_));
    }
  }

  const TreeSpec& spec() const { return spec_; }
  const std::vector<std::unique_ptr<Lane>>& lanes() const { return lanes_; }

  // The child will send no more. That is a fault only once a slot waits for it, since the others
  // may still be fetching the last results. Any thread may call.
  void mark_gone(uint16_t child) { gone_[child].store(true, std::memory_order_relaxed); }

 private:
  const TreeSpec spec_;
  std::vector<std::atomic<bool>> gone_;
  std::vector<std::unique_ptr<Lane>> lanes_;
};

}  // namespace weir::aggregate
