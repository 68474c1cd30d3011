// A rank's calls, from their submission until no rank can need them any more.
#pragma once

#include <cstdint>
#include <deque>

#include "nic/protocol/operation.hpp"

namespace weir::host {

// In a job that can fail over, some calls close with a ballot, which shows that every rank holds
// all results so far. A large call always does, and so needs no copy. The small calls between two
// ballots finish at once and keep a copy, from which they can be played again for other ranks.
class Backlog {
 public:
  Backlog(uint16_t rank, uint16_t world) : rank_(rank), world_(world) {}

  void allow_failover() { can_fail_over_ = true; }
  void submit(Operation operation, uint32_t job_chunk_bytes);
  // The next call that may be handed to the channels, if any.
  Operation* start_next();
  // After results have come.
  void finish_complete();

  // The call whose ballot is due, if any.
  const Operation* awaits_ballot() const;
  void on_ballot() { drop(started_); }

  // A new epoch plays all calls again, from the first for which any rank lacks a result.
  uint64_t first_lacking() const;
  void stop() { started_ = 0; }
  void restart_from(uint64_t call);
  void clear();

  uint64_t finished() const { return finished_; }
  uint64_t submitted() const { return dropped_ + operations_.size(); }
  bool has_unfinished() const { return finished_ < submitted(); }
  const Operation& oldest_unfinished() const { return operations_[finished_ - dropped_]; }

 private:
  bool must_wait(const Operation& operation) const;
  void drop(size_t count);

  const uint16_t rank_;
  const uint16_t world_;
  bool can_fail_over_ = false;
  std::deque<Operation> operations_;
  uint64_t dropped_ = 0;
  uint64_t finished_ = 0;
  size_t started_ = 0;  // Of operations_, in this epoch.
  uint64_t bytes_since_ballot_ = 0;
};

}  // namespace weir::host
