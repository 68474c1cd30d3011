// Sends results through a socket port as GSO trains, with no frames.
#pragma once

#include <cstdint>

#include "dataplane/runtime/core.hpp"
#include "dataplane/trains/result_trains.hpp"

namespace weir::pipeline {

class TrainSender {
 public:
  explicit TrainSender(Core& core) : core_(core) {}

  // Call it before the first send() of each batch.
  void begin_batch() { trains_.begin_batch(); }
  // Returns the index of the child's first result that has not left, and so needs a frame.
  size_t send(aggregate::ResultBatch& batch, uint16_t child);

 private:
  Core& core_;
  ResultTrains trains_;
};

}  // namespace weir::pipeline
