// The half of a queue pair that takes the peer's writes, and on RC answers them.
#pragma once

#include <cstdint>

#include "dataplane/roce/reassembly.hpp"

namespace weir::roce {

class Responder {
 public:
  // `params` must outlive this object.
  explicit Responder(const Params& params)
      : params_(params), reassembly_(params), expected_(params.first_psn_in) {}

  // Sends NAKs at once. With kMessage it sets `message`, which lasts until release() or the next
  // call. A write with no immediate is executed, but yields no message.
  Verdict receive(const wire::RocePacket& packet, bool is_ready, Output& output, Message& message);
  // Releases the packets of the last message, whether or not it is complete.
  void release(Output& output) {
    reassembly_.clear(output);
    remaining_ = 0;
  }
  // Sends one ACK for all that were requested since the last.
  void acknowledge(Output& output) {
    if (is_ack_due_) answer(wire::kAckSyndrome | wire::kSyndromeCode, expected_ - 1, output);
  }

 private:
  Verdict check_sequence(const wire::RocePacket& packet, Output& output);
  Verdict check_request(const wire::RocePacket& packet) const;
  Verdict refuse(Verdict why, Output& output);
  void answer(uint8_t syndrome, uint32_t psn, Output& output);

  const Params& params_;
  Reassembly reassembly_;
  uint32_t expected_;
  uint32_t messages_ = 0;
  uint32_t remaining_ = 0;  // 0 between messages.
  bool is_ack_due_ = false;
  bool has_sent_nak_ = false;
};

}  // namespace weir::roce
