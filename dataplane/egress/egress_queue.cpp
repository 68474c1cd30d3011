#include "dataplane/egress/egress_queue.hpp"

#include <algorithm>

#include "dataplane/forward/ipv4.hpp"

namespace weir::pipeline {
namespace {

using namespace std::chrono_literals;

// How much unused link time an empty queue may save up.
constexpr Duration kBurst = 2ms;
// A core that wakes late, or loses its CPU, sends what a real link would have sent meanwhile.
constexpr Duration kCatchUp = 20ms;
// Queued frames keep slot buffers in use, so they are dropped if the port takes none for this long.
constexpr Duration kStall = 2s;

uint64_t bytes_in(std::span<rte_mbuf* const> frames) {
  uint64_t bytes = 0;
  for (const rte_mbuf* frame : frames) bytes += frame->pkt_len;
  return bytes;
}

}  // namespace

EgressQueue::EgressQueue(Port& port, uint16_t queue, PortCounters& counters,
                         std::unique_ptr<Monitor> monitor)
    : port_(port),
      queue_(queue),
      counters_(counters),
      monitor_(std::move(monitor)),
      random_(uint64_t{port.id()} << 16 | queue),
      handles_int_(monitor_ && monitor_->handles_int()),
      is_int_sink_(monitor_ && monitor_->is_sink()),
      port_lends_room_(port.traits().lends_room),
      burst_cycles_(static_cast<double>(to_cycles(kBurst))),
      catch_up_cycles_(static_cast<double>(to_cycles(kCatchUp))),
      stall_cycles_(to_cycles(kStall)) {}

EgressQueue::~EgressQueue() {
  if (frames_) free_all();
}

void EgressQueue::configure(const QueueSettings& settings) {
  if (settings.rate_bps != settings_.rate_bps) link_free_at_ = 0;
  settings_ = settings;
  cycles_per_byte_ = settings.rate_bps == 0 ? 0
                                            : 8.0 * static_cast<double>(rte_get_tsc_hz()) /
                                                  static_cast<double>(settings.rate_bps);
}

bool EgressQueue::has_room_for(const rte_mbuf& frame) const {
  if (bytes_ + frame.pkt_len > settings_.limit_bytes) return false;
  return size() < 2 * kTxBurst || (size() < kMaxFrames && !is_low(*frame.pool));
}

bool EgressQueue::should_mark() {
  if (standing_bytes_ <= settings_.kmin_bytes) return false;
  if (standing_bytes_ > settings_.kmax_bytes) return true;
  return random_.happens(settings_.pmax *
                         static_cast<double>(standing_bytes_ - settings_.kmin_bytes) /
                         static_cast<double>(settings_.kmax_bytes - settings_.kmin_bytes));
}

const rte_mbuf* EgressQueue::push_behind_others(Packet frame, Cycles now) {
  if (monitor_ && !monitor_->admits(*frame)) return nullptr;
  if (!has_room_for(*frame)) {
    flush(now);
    if (!has_room_for(*frame)) {
      counters_.count(Drop::kQueueFull);
      if (monitor_) monitor_->report_drop(*frame, Drop::kQueueFull);
      return nullptr;
    }
  }
  if (size() == 0 && is_shaped()) {
    link_free_at_ = std::max(link_free_at_, static_cast<double>(now) - burst_cycles_);
  }
  if (should_mark() && forward::mark_congestion(bytes_of(*frame))) counters_.marked.add();
  return append(std::move(frame));
}

uint32_t EgressQueue::frames_due(Cycles now) const {
  const uint32_t most = std::min(size(), kTxBurst);
  if (!is_shaped()) return most;
  uint32_t count = 0;
  for (double at = link_free_at_; count < most && at <= static_cast<double>(now); ++count) {
    at += cycles_per_byte_ * (*frames_)[head_ + count]->pkt_len;
  }
  return count;
}

uint32_t EgressQueue::transmit(uint32_t count, Cycles now) {
  const std::span<rte_mbuf*> burst(&(*frames_)[head_], count);
  if (std::exchange(stamped_, 0) < count && monitor_) {
    const Monitor::QueueState state{now, settings_.rate_bps, standing_bytes_, stalled_,
                                    standing_bytes_ > settings_.kmin_bytes};
    bytes_ += static_cast<uint64_t>(monitor_->depart(burst, offered_, state));
  }
  // Sum the lengths first, because the port frees the frames that it takes.
  const uint64_t offered = bytes_in(burst);
  const uint32_t taken = port_.transmit(queue_, burst, counters_);
  const uint64_t bytes = offered - bytes_in(burst.subspan(taken));
  head_ += taken;
  offered_ = std::max(offered_, count) - taken;
  bytes_ -= bytes;
  link_free_at_ += cycles_per_byte_ * static_cast<double>(bytes);
  counters_.tx_packets.add(taken);
  counters_.tx_bytes.add(bytes);
  return taken;
}

uint32_t EgressQueue::send_trains(const wire::Path& path, std::span<const Train> trains) {
  const uint32_t taken = port_.send_trains(queue_, path, trains);
  counters_.tx_packets.add(taken);
  for (uint32_t left = taken; left != 0; trains = trains.subspan(1)) {
    const auto& [bytes, datagrams, segment_bytes] = trains.front();
    counters_.tx_bytes.add(bytes.size() + size_t{datagrams} * wire::udp_headers_bytes(0));
    left -= datagrams;
  }
  return taken;
}

uint32_t EgressQueue::flush(Cycles now) {
  if (std::exchange(has_reserved_, false)) port_.publish(queue_);
  if (end_ == 0) return 0;
  if (standing_bytes_ == 0) last_progress_ = now;
  if (!port_.is_up()) discard(Drop::kLinkDown);
  if (is_shaped()) {
    link_free_at_ = std::max(link_free_at_, static_cast<double>(now) - catch_up_cycles_);
  }

  if (refused_at_ != 0) stalled_ += now - std::exchange(refused_at_, 0);
  uint32_t sent = 0;
  while (const uint32_t count = frames_due(now)) {
    const uint32_t taken = transmit(count, now);
    sent += taken;
    if (taken != 0) last_progress_ = now;
    if (taken == count) continue;
    if (now > std::max(last_progress_, due()) + stall_cycles_) discard(Drop::kPortStalled);
    if (size() != 0) refused_at_ = now;
    break;
  }

  if (size() == 0 || head_ >= kMaxFrames) {
    std::copy(frames_->data() + head_, frames_->data() + end_, frames_->data());
    end_ -= std::exchange(head_, 0);
  }
  standing_bytes_ = bytes_;
  counters_.queue_bytes.set(bytes_);
  if (bytes_ > counters_.queue_peak_bytes.get()) counters_.queue_peak_bytes.set(bytes_);
  return sent;
}

void EgressQueue::free_all() {
  while (head_ < end_) rte_pktmbuf_free((*frames_)[head_++]);
  bytes_ = 0;
  offered_ = stamped_ = 0;
}

void EgressQueue::discard(Drop reason) {
  counters_.count(reason, size());
  if (monitor_ && size() != 0) monitor_->report_drop(*(*frames_)[head_], reason);
  free_all();
}

}  // namespace weir::pipeline
