// The frames that wait for one port on one core: bounded, shaped, and marked when they pile up.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "dataplane/base/random.hpp"
#include "dataplane/dpdk/cycles.hpp"
#include "dataplane/egress/monitor.hpp"
#include "dataplane/port/port.hpp"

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

  // `monitor` is null if telemetry is off.
  EgressQueue(Port& port, uint16_t queue, PortCounters& counters, std::unique_ptr<Monitor> monitor);
  EgressQueue(EgressQueue&&) = default;
  ~EgressQueue();

  void configure(const QueueSettings& settings);
  bool is_shaped() const { return settings_.rate_bps != 0; }
  bool is_int_sink() const { return is_int_sink_; }

  // Returns the frame as it was queued, or null if it was dropped.
  const rte_mbuf* push(Packet frame, Cycles now) {
    if (size() < kTxBurst && is_clear() && !is_int_sink_ &&
        bytes_ + frame->pkt_len <= settings_.limit_bytes) {
      return append(std::move(frame));
    }
    return push_behind_others(std::move(frame), now);
  }
  // Whether a frame would leave with the next burst, so that its sender can stamp it.
  bool is_idle(uint32_t bytes) const {
    return stamped_ == size() && size() < kTxBurst && is_clear() && !handles_int_ &&
           bytes_ + bytes <= settings_.limit_bytes;
  }
  // Takes a frame that has the unqueued_stamp(), while is_idle().
  void push_stamped(Packet frame) {
    append(std::move(frame));
    ++stamped_;
  }
  // Returns room in the port's own ring if the frame need not queue, or else null. flush() sends
  // it.
  std::byte* reserve(uint32_t bytes) {
    if (handles_int_ || !can_skip_queue()) return nullptr;
    std::byte* const room = port_.reserve(queue_, bytes);
    if (room != nullptr) count_reserved(bytes);
    return room;
  }
  // Copies a frame into the port's own ring, with this hop's INT record if it needs one.
  bool pass_with_int(wire::Bytes frame, uint16_t arrival_port, Cycles now) {
    if (!handles_int_ || !can_skip_queue()) return false;
    const uint32_t bytes =
        monitor_->pass_at_once(frame, port_, queue_, arrival_port, now, stalled_);
    if (bytes != 0) count_reserved(bytes);
    return bytes != 0;
  }
  // Stamps a frame in reserved room. Its headers must already be written.
  void stamp(std::span<std::byte> frame, Cycles now) {
    if (monitor_) monitor_->depart_at_once(frame, now, stalled_);
  }
  // Returns whether trains can go straight to the port. It first sends the frames before them.
  bool takes_trains(Cycles now) {
    if (!port_.traits().sends_trains || !is_clear() || !port_.is_started()) return false;
    if (size() != 0) flush(now);
    return size() == 0;
  }
  // Returns how many datagrams the port took.
  uint32_t send_trains(const wire::Path& path, std::span<const Train> trains);
  // Returns this hop's stamp for a packet that does not queue, or null if stamps are off or the
  // port is shaped. Every packet queues there, and the stamp must be of the shaped rate.
  const wire::Telemetry* unqueued_stamp(Cycles now) {
    return monitor_ && !is_shaped() ? monitor_->unqueued_stamp(now, stalled_) : nullptr;
  }
  // Sends what the rate allows and the port takes, and returns how many frames that was.
  uint32_t flush(Cycles now);

  uint32_t size() const { return end_ - head_; }
  // Returns when the rate lets the next frame go. A time in the past means that the port is full.
  Cycles due() const { return static_cast<Cycles>(link_free_at_); }

 private:
  bool is_clear() const { return standing_bytes_ == 0 && !is_shaped(); }
  bool can_skip_queue() const {
    return port_lends_room_ && size() == 0 && is_clear() && port_.is_started();
  }
  void count_reserved(uint32_t bytes) {
    has_reserved_ = true;
    counters_.tx_packets.add();
    counters_.tx_bytes.add(bytes);
  }
  const rte_mbuf* append(Packet frame) {
    bytes_ += frame->pkt_len;
    return (*frames_)[end_++] = frame.release();
  }
  const rte_mbuf* push_behind_others(Packet frame, Cycles now);
  bool has_room_for(const rte_mbuf& frame) const;
  bool should_mark();
  uint32_t frames_due(Cycles now) const;
  uint32_t transmit(uint32_t count, Cycles now);
  void free_all();
  void discard(Drop reason);

  Port& port_;
  uint16_t queue_;
  PortCounters& counters_;
  std::unique_ptr<Monitor> monitor_;
  QueueSettings settings_;
  SplitMix64 random_;
  bool handles_int_;
  bool is_int_sink_;
  bool port_lends_room_;
  bool has_reserved_ = false;

  // The queue is [head_, end_). The array has twice the limit, so that it is seldom compacted.
  using Frames = std::array<rte_mbuf*, 2 * kMaxFrames>;
  std::unique_ptr<Frames> frames_ = std::make_unique_for_overwrite<Frames>();
  uint32_t head_ = 0;
  uint32_t end_ = 0;
  uint32_t offered_ = 0;  // How many frames at the head the port has refused before.
  uint32_t stamped_ = 0;  // How many frames at the head came stamped, and were not offered yet.
  uint64_t bytes_ = 0;
  // The backlog after the last flush. ECN uses it, so a passing burst is not marked.
  uint64_t standing_bytes_ = 0;
  Cycles last_progress_ = 0;
  Cycles refused_at_ = 0;  // When the last flush was refused, or 0 if it was not.
  Cycles stalled_ = 0;

  double cycles_per_byte_ = 0;
  double link_free_at_ = 0;
  double burst_cycles_;
  double catch_up_cycles_;
  Cycles stall_cycles_;
};

}  // namespace weir::pipeline
