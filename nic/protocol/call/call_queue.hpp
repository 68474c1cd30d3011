// A rank's calls, from their submission until no rank can need them any more.
#pragma once

#include <cstdint>
#include <deque>

#include "nic/protocol/call/transfer.hpp"

namespace weir::host {

// A call finishes as soon as this rank has its results. In a job that can fail over, it then stays
// here with a copy of what other ranks may lack, until a sync shows that they have that too.
class CallQueue {
 public:
  CallQueue(uint16_t rank, uint16_t world) : rank_(rank), world_(world) {}

  void allow_failover() { can_fail_over_ = true; }
  // So many calls come before number 0. Set it before the first.
  void set_opening_calls(uint32_t count) { opening_calls_ = count; }
  // The number of the call that so many precede.
  uint32_t number_after(uint64_t calls) const {
    return static_cast<uint32_t>(calls - opening_calls_);
  }
  // Fills in the call's number and chunk size.
  void submit(Operation operation, uint32_t job_chunk_bytes, Time now);
  // The next call that may be handed to the channels, if any.
  Transfer* start_next();
  // Finishes, in order, the calls that have all their results.
  void finish_complete();

  bool has_unstarted() const { return started_ != calls_.size(); }
  uint64_t started() const { return dropped_ + started_; }
  // The first call that has not had all its results in this epoch.
  uint64_t first_pending() const;
  // The bytes of the calls that have not finished, leaving out the newest.
  uint64_t backlog_bytes() const;

  // Gives the most that the call just started may have to copy. False if that passes the limit
  // for all calls' copies. The call then makes none, and finishes only with drop_before().
  bool reserve_copy(uint64_t bytes, uint64_t limit);
  // For calls that every rank has completed.
  void drop_before(uint64_t call);

  // A new epoch replays every call from the first for which any rank lacks a result.
  uint64_t first_incomplete() const;
  void stop() { started_ = reserved_bytes_ = 0; }
  void clear();

  uint64_t finished() const { return finished_; }
  uint64_t submitted() const { return dropped_ + calls_.size(); }
  bool has_unfinished() const { return finished_ < submitted(); }
  const wire::Call& oldest_unfinished() const {
    return calls_[finished_ - dropped_].transfer.call();
  }
  // That of the oldest unfinished call, or zero if it has none of its own.
  Duration timeout() const {
    if (!has_unfinished()) return {};
    const Operation& oldest = calls_[finished_ - dropped_].transfer.operation;
    return oldest.is_proxy ? proxy_timeout_ : oldest.timeout;
  }
  void set_proxy_timeout(Duration timeout) { proxy_timeout_ = timeout; }

  // The timeout runs from the last new result, finished call, or call into an idle queue.
  Time progress_at() const { return progress_at_; }
  void note_progress(Time now) { progress_at_ = now; }

 private:
  struct Entry {
    Transfer transfer;
    uint64_t reserved_bytes = 0;
    bool may_copy = true;
  };

  bool must_wait(const Operation& operation) const;
  void drop_oldest();

  const uint16_t rank_;
  const uint16_t world_;
  bool can_fail_over_ = false;
  uint32_t opening_calls_ = 0;
  std::deque<Entry> calls_;
  uint64_t dropped_ = 0;
  uint64_t finished_ = 0;
  size_t started_ = 0;           // Of calls_, in this epoch.
  uint64_t reserved_bytes_ = 0;  // Of those.
  Time progress_at_;
  Duration proxy_timeout_{};
};

}  // namespace weir::host
