#include "nic/protocol/call/call_queue.hpp"

#include <algorithm>
#include <utility>

namespace weir::host {
namespace {

// These bound the copies, and make a sync's round trip small beside the calls before it.
constexpr uint64_t kBytesPerSync = uint64_t{1} << 20;
constexpr size_t kCallsPerSync = 32;

// A quorum round's outcome counts as one more result.
uint64_t results_of(const Operation& operation, uint16_t world) {
  return wire::chunk_count(operation.call, world) + (operation.quorum ? 1 : 0);
}

}  // namespace

void CallQueue::submit(Operation operation, uint32_t job_chunk_bytes, Time now) {
  if (!has_unfinished()) progress_at_ = now;
  operation.call.number = static_cast<uint32_t>(submitted());
  operation.call.chunk_bytes = operation.chunk_bytes_in(job_chunk_bytes, world_);
  Transfer& transfer = calls_.emplace_back(Entry{{std::move(operation)}}).transfer;
  transfer.missing = results_of(transfer.operation, world_);
  if (can_fail_over_) transfer.replay.enable(wire::chunk_count(transfer.call(), world_));
}

// A call may not start while an earlier one writes what it uses, or reads what it writes.
bool CallQueue::must_wait(const Operation& operation) const {
  const wire::Bytes reads = operation.input(rank_, world_);
  const wire::Bytes writes = operation.output(rank_, world_);
  for (size_t index = finished_ - dropped_; index < started_; ++index) {
    const Operation& earlier = calls_[index].transfer.operation;
    if (overlap(earlier.output(rank_, world_), reads) ||
        overlap(earlier.output(rank_, world_), writes) ||
        overlap(earlier.input(rank_, world_), writes)) {
      return true;
    }
  }
  return false;
}

Transfer* CallQueue::start_next() {
  if (started_ == calls_.size() || is_blocked_by_sync()) return nullptr;
  Entry& next = calls_[started_];
  if (must_wait(next.transfer.operation)) return nullptr;
  ++started_;
  const wire::Call& call = next.transfer.call();
  next.transfer.pending = results_of(next.transfer.operation, world_);
  bytes_since_sync_ += tensor_bytes(call) * (is_sharded(call.collective) ? world_ : 1);
  next.ends_with_sync =
      can_fail_over_ && (bytes_since_sync_ >= kBytesPerSync || started_ >= kCallsPerSync);
  return &next.transfer;
}

void CallQueue::finish_complete() {
  while (finished_ - dropped_ < started_) {
    Entry& next = calls_[finished_ - dropped_];
    if (next.transfer.missing != 0 || next.ends_with_sync) return;
    if (can_fail_over_) {
      next.transfer.replay.copy_buffers(next.transfer.operation, rank_, world_);
      ++finished_;
    } else {
      drop(1);
    }
  }
}

const Transfer* CallQueue::awaits_sync() const {
  if (!is_blocked_by_sync()) return nullptr;
  for (size_t index = started_; index != 0; --index) {
    if (calls_[index - 1].transfer.pending != 0) return nullptr;
  }
  return &calls_[started_ - 1].transfer;
}

uint64_t CallQueue::first_incomplete() const {
  const auto is_incomplete = [](const Entry& entry) { return entry.transfer.missing != 0; };
  return dropped_ + (std::ranges::find_if(calls_, is_incomplete) - calls_.begin());
}

void CallQueue::restart_from(uint64_t call) {
  drop(std::clamp(call, dropped_, first_incomplete()) - dropped_);
}

void CallQueue::drop(size_t count) {
  for (size_t index = 0; index < count; ++index) calls_.pop_front();
  dropped_ += count;
  finished_ = std::max(finished_, dropped_);
  started_ -= std::min(started_, count);
  bytes_since_sync_ = 0;
}

void CallQueue::clear() {
  calls_.clear();
  dropped_ = finished_;
  started_ = 0;
}

}  // namespace weir::host
