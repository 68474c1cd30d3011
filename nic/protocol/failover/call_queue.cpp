#include "nic/protocol/failover/call_queue.hpp"

#include <algorithm>
#include <utility>

namespace weir::host {
namespace {

// These bound the copies, and make a ballot's round trip small beside the calls before it.
constexpr uint64_t kBytesPerBallot = uint64_t{1} << 20;
constexpr size_t kCallsPerBallot = 32;

// A roll counts as one more.
uint64_t results_of(const Operation& operation, uint16_t world) {
  return wire::chunk_count(operation.call, world) + (operation.quorum ? 1 : 0);
}

}  // namespace

void Backlog::submit(Operation operation, uint32_t job_chunk_bytes) {
  wire::Call& call = operation.call;
  call.number = static_cast<uint32_t>(submitted());
  call.chunk_bytes = operation.chunk_bytes_in(job_chunk_bytes, world_);
  operation.lacking = results_of(operation, world_);
  if (can_fail_over_) operation.holders.resize(wire::chunk_count(call, world_));
  operations_.push_back(std::move(operation));
}

bool Backlog::must_wait(const Operation& operation) const {
  const wire::Bytes reads = operation.input(rank_, world_);
  const wire::Bytes writes = operation.output(rank_, world_);
  for (size_t index = finished_ - dropped_; index < started_; ++index) {
    const Operation& earlier = operations_[index];
    if (overlap(earlier.output(rank_, world_), reads) ||
        overlap(earlier.output(rank_, world_), writes) ||
        overlap(earlier.input(rank_, world_), writes)) {
      return true;
    }
  }
  return false;
}

Operation* Backlog::start_next() {
  if (started_ == operations_.size() || (started_ != 0 && operations_[started_ - 1].closes)) {
    return nullptr;
  }
  Operation& next = operations_[started_];
  if (must_wait(next)) return nullptr;
  ++started_;
  next.chunks_left = results_of(next, world_);
  bytes_since_ballot_ += tensor_bytes(next.call) * (is_sharded(next.call.collective) ? world_ : 1);
  next.closes =
      can_fail_over_ && (bytes_since_ballot_ >= kBytesPerBallot || started_ >= kCallsPerBallot);
  return &next;
}

void Backlog::finish_complete() {
  while (finished_ - dropped_ < started_) {
    Operation& next = operations_[finished_ - dropped_];
    if (next.lacking != 0 || next.closes) return;
    if (can_fail_over_) {
      next.keep_copy(rank_, world_);
      ++finished_;
    } else {
      drop(1);
    }
  }
}

const Operation* Backlog::awaits_ballot() const {
  if (started_ == 0 || !operations_[started_ - 1].closes) return nullptr;
  for (size_t index = started_; index != 0; --index) {
    if (operations_[index - 1].chunks_left != 0) return nullptr;
  }
  return &operations_[started_ - 1];
}

uint64_t Backlog::first_lacking() const {
  const auto lacks = [](const Operation& operation) { return operation.lacking != 0; };
  return dropped_ + (std::ranges::find_if(operations_, lacks) - operations_.begin());
}

void Backlog::restart_from(uint64_t call) {
  drop(std::clamp(call, dropped_, first_lacking()) - dropped_);
}

void Backlog::drop(size_t count) {
  for (size_t index = 0; index < count; ++index) operations_.pop_front();
  dropped_ += count;
  finished_ = std::max(finished_, dropped_);
  started_ -= std::min(started_, count);
  bytes_since_ballot_ = 0;
}

void Backlog::clear() {
  operations_.clear();
  dropped_ = finished_;
  started_ = 0;
}

}  // namespace weir::host
