// A rank's calls, some through the stage and some through the job of all ranks, in one order. It
// has no sockets, clocks or threads.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <optional>

#include "dataplane/base/pause.hpp"
#include "nic/host/diagnosis.hpp"

namespace weir::host::shm {

// On several hosts, the job of all ranks also gets an announcement of each staged call. So it sees
// every call with its true number and ranks, and finds those that differ, are late or never come.
class Router {
 public:
  Router(const Hosts& hosts, const Region& region, Trees& job, Uplink* uplink, Duration timeout);

  void submit(const Operation& operation, Time now);
  // Whether it did anything. The other members may then have work.
  bool step(Time now);
  // After the job has failed, finishes the calls that need nothing more from other ranks. One of
  // those may have had its result, and ended straight after.
  void drain(Time now) {
    stage_.drain(now);
    finish();
  }
  // Call it after a step that did nothing, and then again within wire::kHeartbeatInterval.
  std::optional<wire::Failure> check(Time now);

  uint64_t finished() const { return finished_; }
  // The user's number for a call that the job of all ranks numbers so.
  uint64_t users_number(uint64_t number_in_job) const;
  // The oldest that the stage has not finished, or null.
  const Operation* staged_call() const {
    return stage_.finished() != stage_.submitted() ? &stage_.oldest() : nullptr;
  }
  // Of the last call of some size.
  std::optional<bool> was_staged() const { return was_staged_; }
  const Meter& meter() const { return stage_.meter(); }

 private:
  static constexpr uint64_t kNone = 0;

  struct Entry {
    Operation operation;
    Time made_at;
    // The call is done when the stage and the job have finished so many.
    uint64_t in_stage = kNone;
    uint64_t in_job = kNone;
    uint64_t staged_before = 0;
    uint64_t last_bypass = kNone;  // The `in_job` of the last one before it.
    std::array<std::byte, wire::kChunkMultiple> answer{};  // To its announcement.
  };

  bool start_in_stage();
  bool start_in_job();
  bool finish();
  bool must_wait(size_t index) const;

  const Hosts& hosts_;
  const Region& region_;
  Trees& job_;
  const Duration timeout_;  // Of a call that has none of its own.
  Stage stage_;
  const Diagnosis diagnosis_;

  std::deque<Entry> calls_;  // The unfinished ones.
  uint64_t finished_ = 0;
  // The first call that the stage, and the job, has neither got nor passed over.
  uint64_t next_for_stage_ = 0;
  uint64_t next_for_job_ = 0;
  uint64_t staged_ = 0;
  uint64_t given_to_job_ = 0;
  uint64_t last_bypass_ = kNone;
  std::optional<bool> was_staged_;
  Time progress_at_;
  PauseDetector pauses_{2 * wire::kHeartbeatInterval};
};

}  // namespace weir::host::shm
