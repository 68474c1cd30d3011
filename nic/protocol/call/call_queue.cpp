#include "nic/protocol/call/call_queue.hpp"

#include <algorithm>
#include <utility>

#include "nic/protocol/call/quorum_call.hpp"

namespace weir::host {
namespace {

// A quorum round's outcome counts as one more result.
uint64_t results_of(const Operation& operation, uint16_t world) {
  return wire::chunk_count(operation.call, world) + (operation.quorum ? 1 : 0);
}

}  // namespace

void CallQueue::submit(Operation operation, uint32_t job_chunk_bytes, Time now) {
  if (!has_unfinished()) progress_at_ = now;
  operation.call.number = number_after(submitted());
  operation.call.chunk_bytes = operation.chunk_bytes_in(job_chunk_bytes, world_);
  Transfer& transfer = calls_.emplace_back(Entry{{std::move(operation)}}).transfer;
  if (can_fail_over_) transfer.replay.enable(transfer.call(), world_);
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
  if (!has_unstarted()) return nullptr;
  Transfer& next = calls_[started_].transfer;
  if (must_wait(next.operation)) return nullptr;
  ++started_;
  next.pending = results_of(next.operation, world_);
  return &next;
}

void CallQueue::finish_complete() {
  while (finished_ < started()) {
    Entry& next = calls_[finished_ - dropped_];
    if (next.transfer.pending != 0 || !next.may_copy) return;
    if (!can_fail_over_) {
      drop_oldest();
      continue;
    }
    const Operation& operation = next.transfer.operation;
    next.transfer.replay.detach(operation, rank_, world_);
    if (operation.quorum) operation.quorum->input = std::vector<std::byte>();
    ++finished_;
  }
}

bool CallQueue::reserve_copy(uint64_t bytes, uint64_t limit) {
  Entry& entry = calls_[started_ - 1];
  entry.may_copy = reserved_bytes_ + bytes <= limit;
  entry.reserved_bytes = bytes;
  reserved_bytes_ += bytes;
  return entry.may_copy;
}

uint64_t CallQueue::first_pending() const {
  size_t index = 0;
  while (index != started_ && calls_[index].transfer.pending == 0) ++index;
  return dropped_ + index;
}

uint64_t CallQueue::backlog_bytes() const {
  uint64_t bytes = 0;
  for (size_t index = finished_ - dropped_; index + 1 < calls_.size(); ++index) {
    bytes += total_bytes(calls_[index].transfer.call(), world_);
  }
  return bytes;
}

uint64_t CallQueue::first_incomplete() const {
  const auto is_incomplete = [](const Entry& entry) {
    const auto& quorum = entry.transfer.operation.quorum;
    return !entry.transfer.replay.holds_all() || (quorum && !quorum->is_decided);
  };
  return dropped_ + (std::ranges::find_if(calls_, is_incomplete) - calls_.begin());
}

void CallQueue::drop_before(uint64_t call) {
  while (dropped_ < call) drop_oldest();
}

void CallQueue::drop_oldest() {
  if (started_ != 0) {
    --started_;
    reserved_bytes_ -= calls_.front().reserved_bytes;
  }
  calls_.pop_front();
  finished_ = std::max(finished_, ++dropped_);
}

void CallQueue::clear() {
  calls_.clear();
  dropped_ = finished_;
  stop();
}

}  // namespace weir::host
