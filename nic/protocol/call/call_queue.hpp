// A rank's calls, from their submission until no rank can need them any more.
#pragma once

#include <cstdint>
#include <deque>

#include "nic/protocol/call/transfer.hpp"

namespace weir::host {

// In a job that can fail over, some calls end with a sync, which shows that every rank holds all
// results so far. A large call always does, and so needs no copy. The small calls between two syncs
// finish at once, and keep a copy from which they can be replayed for other ranks.
class CallQueue {
 public:
  CallQueue(uint16_t rank, uint16_t world) : rank_(rank), world_(world) {}

  void allow_failover() { can_fail_over_ = true; }
  // Fills in the call's number and chunk size.
  void submit(Operation operation, uint32_t job_chunk_bytes, Time now);
  // The next call that may be handed to the channels, if any.
  Transfer* start_next();
  // Finishes, in order, the calls that have all their results.
  void finish_complete();

  // The call whose sync is due, if any.
  const Transfer* awaits_sync() const;
  void on_sync() { drop(started_); }

  // A new epoch replays every call from the first for which any rank lacks a result.
  uint64_t first_incomplete() const;
  void stop() { started_ = 0; }
  void restart_from(uint64_t call);
  void clear();

  uint64_t finished() const { return finished_; }
  uint64_t submitted() const { return dropped_ + calls_.size(); }
  bool has_unfinished() const { return finished_ < submitted(); }
  const wire::Call& oldest_unfinished() const {
    return calls_[finished_ - dropped_].transfer.call();
  }

  // The timeout runs from the last new result, finished call, or call into an idle queue.
  Time progress_at() const { return progress_at_; }
  void note_progress(Time now) { progress_at_ = now; }

 private:
  struct Entry {
    Transfer transfer;
    bool ends_with_sync = false;
  };

  bool must_wait(const Operation& operation) const;
  bool is_blocked_by_sync() const { return started_ != 0 && calls_[started_ - 1].ends_with_sync; }
  void drop(size_t count);

  const uint16_t rank_;
  const uint16_t world_;
  bool can_fail_over_ = false;
  std::deque<Entry> calls_;
  uint64_t dropped_ = 0;
  uint64_t finished_ = 0;
  size_t started_ = 0;  // Of calls_, in this epoch.
  uint64_t bytes_since_sync_ = 0;
  Time progress_at_;
};

}  // namespace weir::host
