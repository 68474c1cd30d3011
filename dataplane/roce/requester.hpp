// The half of a queue pair that writes messages into the peer's ring, and on RC sends them again.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "dataplane/roce/pacer.hpp"
#include "dataplane/roce/types.hpp"

namespace weir::roce {

class Requester {
 public:
  // `params` must outlive this object.
  explicit Requester(const Params& params);

  // Whether the send queue has room, and on UC the ring. On RC the peer's RNR NAKs guard the ring.
  bool has_room() const {
    return !is_full() && (params_.is_reliable() || number_ - read_by_peer_ < params_.slots);
  }
  bool is_full() const { return end_ - oldest_ == queue_.size(); }
  // The queue must have room, and the message must fit a slot.
  void post(const wire::Header& header, const Body& body);
  // Tells the peer the next message's number, unless that is already waiting to leave.
  void post_count();
  void on_read_by_peer(uint32_t number);

  // Returns false if the packet reports a fatal error.
  bool on_acknowledge(const wire::RoceHeaders& ack, Time now, Output& output);
  void on_cnp(Time now) { pacer_.on_cnp(now); }
  // Sends what is due, and returns how many of those packets had been sent before.
  uint32_t transmit(Time now, Output& output);
  Time deadline() const;
  void release(Output& output);

 private:
  struct Posted {
    Head head;
    Body body;
    uint32_t bytes = 0;
    uint32_t first_psn = 0;
    uint32_t end_psn = 0;
  };

  Posted& at(uint32_t index) { return queue_[index & (queue_.size() - 1)]; }
  Posted& append(uint32_t bytes, const Body& body);
  bool may_send() const { return next_ != end_ && !(is_probing_ && psn_ != acknowledged_); }
  void send_packet(Time now, Output& output);
  void advance(uint32_t psn, Output& output);
  void rewind();

  const Params& params_;
  const int mtu_bits_;
  Pacer pacer_;
  std::vector<Posted> queue_;
  uint32_t oldest_ = 0;
  uint32_t next_ = 0;  // The message that has psn_.
  uint32_t end_ = 0;
  uint32_t number_ = 0;
  uint32_t read_by_peer_ = 0;

  // These PSNs do not wrap at 24 bits.
  uint32_t acknowledged_;  // The first PSN that is not acknowledged.
  uint32_t psn_;           // The next to send.
  uint32_t sent_end_;
  uint32_t posted_end_;

  Time timeout_at_ = kNever;
  Time paused_until_;
  uint32_t timeouts_ = 0;    // Consecutive timeouts.
  bool is_probing_ = false;  // One packet at a time, until the peer takes one.
};

}  // namespace weir::roce
