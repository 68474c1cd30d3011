// Sends results through a socket port as GSO trains, with no frames.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "dataplane/aggregate/result_batch.hpp"
#include "dataplane/runtime/core.hpp"

namespace weir::pipeline {

// The kernel copies one contiguous train much faster than a header and a payload for each packet.
// So a batch's payloads are laid out once, with gaps, and each child's headers fill the gaps in
// turn.
class TrainSender {
 public:
  explicit TrainSender(Core& core) : core_(core) {}

  // Call it before the first send() of each batch.
  void begin_batch() { is_laid_out_ = false; }
  // Returns the index of the child's first result that has not left, and so needs a frame.
  size_t send(aggregate::ResultBatch& batch, uint16_t child);

 private:
  static constexpr size_t kMaxResults = aggregate::ResultBatch::kMaxResults;
  struct alignas(64) Layout {
    std::array<std::byte, aggregate::ResultBatch::kMaxBytes> bytes;
  };

  void lay_out(const aggregate::ResultBatch& batch);

  Core& core_;
  bool is_laid_out_ = false;
  std::array<std::byte*, kMaxResults> places_{};  // Of the headers, by result.
  std::array<Train, kMaxResults> trains_;         // One child's.
  std::unique_ptr<Layout> layout_ = std::make_unique_for_overwrite<Layout>();
};

}  // namespace weir::pipeline
