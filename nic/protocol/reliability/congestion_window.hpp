// How many chunks a rank keeps in flight to one lane.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dataplane/base/time.hpp"
#include "nic/protocol/reliability/cubic.hpp"
#include "nic/protocol/reliability/queue_history.hpp"
#include "nic/protocol/reliability/stamped_queue.hpp"

namespace weir::host {

// The size changes once a round, which is a window's worth of results. Switches' stamps cut it
// before a queue is long enough to mark. ECN marks cut it as in DCTCP, and a loss to a full queue
// as in CUBIC, so that TCP gets its share there. Random loss cuts it by the share that was lost,
// gently while that is small: a rank that backed off for each stray loss would hold up all the
// others.
class CongestionWindow {
 public:
  // The size stays within `queued` plus the path's rate times its delay, and within `most`.
  struct Limits {
    uint32_t queued = 0;
    uint32_t most = 0;
    // Unless it is 0, no more than this is queued beyond what kQueueTime would drain.
    uint32_t queued_if_slow = 0;
  };

  // The rank has a window like this one for each of its `lanes`.
  explicit CongestionWindow(Limits limits, uint32_t lanes = 1);

  uint32_t size() const { return static_cast<uint32_t>(size_); }
  // On a short path a window has few chunks, so its fraction counts: that share of all sequence
  // numbers gets one more. Every rank chooses the same ones.
  uint32_t size_at(uint32_t sequence) const {
    constexpr uint32_t kGoldenRatio = 0x9e3779b9;
    const uint32_t fraction = sequence / 4 * kGoldenRatio;
    return static_cast<uint32_t>(size_ + 0x1p-32 * fraction);
  }

  // Chunks leave after a time with none in flight. The first of them meet no queue of their own.
  void on_restart() { drained_rounds_ = 2 * results_ > size() ? 2 : 1; }
  void on_results(uint32_t count, bool marked, Time now);
  void on_stamp(const wire::Telemetry& hop, uint32_t chunk_bytes) {
    stamped_.sample(hop, chunk_bytes);
  }
  void on_losses(uint32_t count, Time now);
  // A NACK names a chunk that may only be late.
  void on_suspected_loss() { ++suspects_; }
  // Results that include a repair, of which so many were this rank's.
  void on_repairs(uint32_t all, uint32_t own, Time now);
  // A wait for another rank only lengthens a round trip, so one with a wait is still a bound.
  void on_round_trip(Duration measured, bool had_no_wait = true) {
    queue_.sample(measured, had_no_wait);
    delay_ = std::min(delay_, measured);
    queueing_ += (measured - delay_ - queueing_) / 4;
  }
  void set_jitter(Duration jitter) { queue_.set_jitter(jitter); }
  // The time between chunks, or 0 unless the path has a queue that overflows.
  Duration pacing_interval() const;
  // Single packets of several lanes would miss most overflows, and take TCP's share.
  uint32_t shortest_burst() const { return lanes_ == 1 ? 1 : 2; }
  // For how long queues on the path would keep it busy, with so many chunks in flight.
  Duration queued_time(uint32_t in_flight) const;

 private:
  // The window before the cuts that may yet turn out to have been for random loss.
  struct Undo {
    double size = 0;
    bool slow_start = false;
    uint32_t rounds_left = 0;
  };

  void on_first_loss();  // Of a round.
  void start_cubic();
  double growth(Duration round_trip);
  void on_overflow();
  void on_random_loss();
  void end_round(Time now);
  double loss_cut() const;
  double mark_cut();
  // Whether so long a wait in queues calls for no larger window.
  bool is_long(Duration queueing) const;
  bool may_double();
  void age_findings();
  double weight() const;
  double limit() const;
  double on_path() const;

  Limits limits_;
  uint32_t lanes_;
  double rate_ = 0;                   // The highest of late, in chunks a second.
  Duration delay_ = Duration::max();  // The shortest round trip.
  double size_;                       // Its first value depends on the members above.
  double marked_average_ = 1;
  bool slow_start_ = true;
  bool had_long_queue_ = false;  // In the last round of slow start.
  uint32_t drained_rounds_ = 0;  // So many more include results from just after a restart.
  uint32_t marked_rounds_ = 0;   // In a row, in which a contended hop marked most chunks.
  uint32_t results_ = 0;
  uint32_t marks_ = 0;
  uint32_t losses_ = 0;
  uint32_t suspects_ = 0;
  Time round_began_at_;
  Duration queueing_{};  // The mean of what round trips take beyond the shortest.

  QueueHistory queue_;
  StampedQueue stamped_;
  Cubic cubic_;
  Undo undo_;
  // The recent repairs of the whole job and of this rank. Their ratio is how many ranks see losses.
  double job_repairs_ = 0;
  double own_repairs_ = 0;
  uint32_t recovery_rounds_ = 0;  // Their losses are of chunks that left before the last cut.
  // In so many more rounds, a light loss is taken for random whatever the queue.
  uint32_t random_rounds_ = 0;
  uint32_t random_rounds_granted_ = 0;
};

}  // namespace weir::host
