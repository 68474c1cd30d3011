// The switch's end of an RC or UC connection. Packets and time in, packets and deadlines out.
#pragma once

#include "dataplane/roce/requester.hpp"
#include "dataplane/roce/responder.hpp"

namespace weir::roce {

class QueuePair {
 public:
  explicit QueuePair(const Terms& terms) : terms_(terms), responder_(terms_), requester_(terms_) {}
  QueuePair(const QueuePair&) = delete;
  QueuePair& operator=(const QueuePair&) = delete;

  const Terms& terms() const { return terms_; }
  bool has_failed() const { return has_failed_; }

  // Takes a packet whose ICRC and sender are right. With kMessage, `message` is a datagram that
  // lasts as long as the packet, or until the next call.
  Verdict receive(const wire::RocePacket& packet, bool marked, Time now, Outlet& outlet,
                  wire::Bytes& message);
  // Returns its copy of the header, which may change until transmit(). Null, and the body is not
  // kept, if there is no room.
  bool post(const wire::HeaderBytes& header, const Body& body);
  // Call it after a burst of the two above, and at the deadline. Returns how many packets it sent
  // again.
  uint32_t transmit(Time now, Outlet& outlet) {
    responder_.acknowledge(outlet);
    return requester_.transmit(now, outlet);
  }
  Time deadline() const { return requester_.deadline(); }
  // Lets go of all bodies, and takes no more packets.
  void fail(Outlet& outlet);

 private:
  void notify(Time now, Outlet& outlet);

  const Terms terms_;
  Responder responder_;
  Requester requester_;
  Time next_cnp_at_;
  bool has_failed_ = false;
};

}  // namespace weir::roce
