// The frames that wait for one port on one core: bounded, shaped, and marked when they pile up.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "dataplane/pipeline/cycles.hpp"
#include "dataplane/pipeline/monitor.hpp"
#include "dataplane/pipeline/port.hpp"
#include "dataplane/pipeline/random.hpp"

namespace weir::pipeline {

struct QueueSettings {
  uint64_t rate_bps = 0;  // 0 for as fast as the port takes them.
  uint64_t limit_bytes = 0;
  uint64_t kmin_bytes = 0;
  uint64_t kmax_bytes = 0;
  double pmax = 0;
};

class EgressQueue {
 public:
  static constexpr uint32_t kMaxFrames = 8192;

  // With no monitor, telemetry is off.
  EgressQueue(Port& port, uint16_t queue, PortCounters& counters, std::unique_ptr<Monitor> monitor);
  EgressQueue(EgressQueue&&) = default;
  ~EgressQueue();

  void configure(const QueueSettings& settings);
  bool is_shaped() const { return cycles_per_byte_ != 0; }
  bool is_int_sink() const { return monitor_ && monitor_->is_sink(); }

  // Returns the frame as it was queued, or null if it was dropped.
  const rte_mbuf* push(Packet frame, Cycles now);
  // Sends what the rate allows and the port takes, and returns how many frames that was.
  uint32_t flush(Cycles now);

  uint32_t size() const { return static_cast<uint32_t>(frames_.size() - head_); }
  // When the rate lets the next frame go: in the past, if it is the port that holds it up.
  Cycles due() const { return static_cast<Cycles>(link_free_at_); }

 private:
  bool has_room_for(const rte_mbuf& frame) const;
  bool should_mark();
  uint32_t frames_due(Cycles now) const;
  uint32_t transmit(uint32_t count);
  void free_all();
  void discard(Drop reason);

  Port& port_;
  uint16_t queue_;
  PortCounters& counters_;
  std::unique_ptr<Monitor> monitor_;
  QueueSettings settings_;
  Random random_;

  std::vector<rte_mbuf*> frames_;  // From head_ on. It never grows beyond its first capacity.
  size_t head_ = 0;
  uint32_t offered_ = 0;  // How many from head_ on the port has turned down before.
  uint64_t bytes_ = 0;
  uint64_t standing_bytes_ = 0;  // What the last flush left. A passing burst is no congestion.
  Cycles last_progress_ = 0;
  Cycles refused_at_ = 0;  // When the port turned frames down, if it did in the last flush.
  Cycles stalled_ = 0;

  double cycles_per_byte_ = 0;
  double link_free_at_ = 0;
  double burst_cycles_;
  double catch_up_cycles_;
  Cycles stall_cycles_;
};

}  // namespace weir::pipeline
