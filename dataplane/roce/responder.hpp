// The half of a queue pair that takes the peer's writes, and on RC answers them.
#pragma once

#include <cstdint>
#include <vector>

#include "dataplane/roce/terms.hpp"

namespace weir::roce {

class Responder {
 public:
  // The terms must outlive it.
  explicit Responder(const Terms& terms)
      : terms_(terms), region_(terms.region_bytes), expected_(terms.first_psn_in) {}

  // NAKs leave at once. `message` is set with kMessage, and lasts until the next call; that of one
  // packet is not copied. A write with no immediate is executed, and gives no message.
  Verdict receive(const wire::RocePacket& packet, bool is_ready, Outlet& outlet,
                  wire::Bytes& message);
  // One ACK stands for all that were asked for since the last.
  void acknowledge(Outlet& outlet) {
    if (owes_ack_) answer(wire::kAckSyndrome | wire::kSyndromeCode, expected_ - 1, outlet);
  }

 private:
  Verdict check_sequence(const wire::RocePacket& packet, Outlet& outlet);
  Verdict check_request(const wire::RocePacket& packet) const;
  Verdict refuse(Verdict why, Outlet& outlet);
  void answer(uint8_t syndrome, uint32_t psn, Outlet& outlet);

  const Terms& terms_;
  std::vector<std::byte> region_;  // Where a message of several packets is put together.
  uint32_t expected_;
  uint32_t messages_ = 0;
  uint32_t written_ = 0;
  uint32_t remaining_ = 0;  // 0 between messages.
  bool owes_ack_ = false;
  bool has_sent_nak_ = false;
};

}  // namespace weir::roce
